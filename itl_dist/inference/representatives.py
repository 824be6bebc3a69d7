"""A few weighted rows whose mean answers are those of many.

A small random sample misses a rare cause, or holds it several times too often. So rows with unusual
answers are drawn more often and weigh less, and the weights are then tuned to the known means.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import chunks

SAMPLE_ROWS = 50_000
"""The most rows whose answers are computed to choose representatives."""
_RIDGE = 3e-5


def representatives(
    sample: Rows, functions: Sequence[Callable[[Array], Array]], count: int
) -> tuple[Array, Array]:
    """At most ``count`` encoded rows and their shares, with the sample's mean of each function."""
    if len(sample) <= count:
        return sample.X, sample.weight / sample.weight.sum()
    answers = np.column_stack([np.concatenate([*map(f, chunks(sample.X))]) for f in functions])
    deviations = standardizer(answers, sample.weight)(answers)
    drawn, shares = draw_by_answers(deviations, sample.weight, count)
    return sample.X[drawn], tuned_shares(deviations[drawn], shares)


def standardizer(values: Array, weight: Array) -> Callable[[Array], Array]:
    """The map that gives columns (n, k) a mean of 0 and a deviation of 1. Gaps become 0."""
    known = np.isfinite(values)
    shares = known * weight[:, None]
    shares /= np.maximum(shares.sum(axis=0), np.finfo(float).tiny)
    values = np.where(known, values, 0.0)
    mean = (shares * values).sum(axis=0)
    size = np.abs(values).max(axis=0) + np.finfo(float).tiny  # Large squares would overflow.
    deviation = size * np.sqrt((shares * ((values - mean) / size) ** 2).sum(axis=0))
    deviation[deviation <= 1e-12 * size] = np.inf
    return lambda rows: np.where(np.isfinite(rows), rows - mean, 0.0) / deviation


def draw_by_answers(deviations: Array, weight: Array, count: int) -> tuple[Array, Array]:
    """The positions of at most ``count`` rows, and their shares, from standardised answers (n, k).

    Half of the draws go by weight, and half by weight times the distance from the mean. They are
    evenly spaced in the order of the answers.
    """
    distance = np.linalg.norm(deviations, axis=1)
    boost = 1 + distance / (np.average(distance, weights=weight) or 1.0)
    order = np.argsort(deviations.sum(axis=1), kind="stable")
    cumulative = np.cumsum((weight * boost)[order])
    places = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
    places, repeats = np.unique(places, return_counts=True)
    shares = repeats / boost[order[places]]
    return order[places], shares / shares.sum()


def tuned_shares(deviations: Array, shares: Array) -> Array:
    """Positive shares, near the given ones, under which the deviations (n, k) average to zero.

    This is raking: shares ∝ exp(deviations · λ) times the given ones, where λ (k,) minimises the
    logarithm of their sum. A ridge keeps λ finite where there is no exact solution.
    """

    def objective(tilt: Array) -> tuple[float, Array]:
        logs = np.log(shares) + deviations @ tilt
        total = np.logaddexp.reduce(logs)
        return total + _RIDGE / 2 * tilt @ tilt, np.exp(logs - total) @ deviations + _RIDGE * tilt

    tilt = minimize(objective, np.zeros(deviations.shape[1]), jac=True, method="BFGS").x
    return np.asarray(softmax(np.log(shares) + deviations @ tilt))
