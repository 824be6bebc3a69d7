"""What a model can say besides its answers at levels, as functions of encoded rows.

Each function here checks a request, and returns what computes it for a chunk of rows.
"""

import numbers
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtri
from sklearn.utils import check_random_state

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.inference.calibration import before_fresh_rows, conformal_reach
from itl_dist.inference.distribution import Distributions, distributions, require_quantiles
from itl_dist.inference.notices import NO_NOTICES, Notices
from itl_dist.inference.predictor import check_levels, default_level
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.fitted import Model
from itl_dist.model.tasks.cost import CostTask, log_odds
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.model.tasks.level_set import DISTANT, LevelSetTask, turning_point
from itl_dist.model.tasks.quantile import QuantileTask

RowFunction = Callable[[Array], Array]


def distribution(model: Model, asker: str) -> Callable[[Array], Distributions]:
    """The rows' distributions, if the model has quantiles. ``asker`` is for the error."""
    require_quantiles(model, asker)
    return lambda X: distributions(model, model.curves(X))


def mean(model: Model, asker: str) -> RowFunction:
    """The integral (n,) of the quantiles, or the middle expectile."""
    if isinstance(model.task, ExpectileTask):
        return lambda X: model.answer(X, np.array([0.5]))[:, 0]
    of = distribution(model, asker)
    return lambda X: of(X).mean()


def interval(model: Model, coverage: float, asker: str) -> tuple[RowFunction, Notices]:
    """The ends (n, 2) of the central interval, widened to hold any conformal one."""
    require_quantiles(model, asker)
    if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
        raise InputError(f"coverage must be strictly between 0 and 1, not {coverage!r}")
    levels, notices = check_levels(model, [(1 - coverage) / 2, (1 + coverage) / 2])
    if model.conformal is None:
        return lambda X: model.answer(X, levels), notices
    maps, fixed = model.group_maps, before_fresh_rows(model)
    reaches = conformal_reach(model.conformal, coverage, maps)
    low, high = cast(QuantileTask, model.task).bounds or (None, None)
    widest = [-np.inf if low is None else low, np.inf if high is None else high]

    def ends(X: Array) -> Array:
        reach = reaches[maps.groups(X) if maps else np.zeros(len(X), np.intp)][:, None]
        z = np.where(np.isfinite(reach), reach, 0.0) * [-1, 1]
        safe = distributions(fixed, fixed.curves(X)).quantile(z)
        own, safe = model.answer(X, levels), np.where(np.isfinite(reach), safe, widest)
        return np.c_[np.minimum(own, safe)[:, 0], np.maximum(own, safe)[:, 1]]

    return ends, notices


def shortfall(model: Model, tail: str, asker: str) -> Callable[[Array, Array], Array]:
    """The mean (n, k) of the quantiles beyond the levels, which are the second argument."""
    of = distribution(model, asker)
    if tail not in ("upper", "lower"):
        raise InputError(f"tail must be 'upper' or 'lower', not {tail!r}")
    return lambda X, levels: of(X).shortfall(ndtri(levels), tail == "upper")


def draws(
    model: Model, n_samples: int, random_state: Any, asker: str
) -> Callable[[Array, Array], Array]:
    """Independent draws (n, n_samples). The second argument numbers the rows."""
    of = distribution(model, asker)
    seed = seed_for(n_samples, random_state)

    def draw(X: Array, rows: Array) -> Array:
        random = np.random.default_rng([seed, *rows[:1]])
        return of(X).quantile(random.standard_normal((len(X), n_samples)))

    return draw


def seed_for(n_samples: int, random_state: Any) -> int:
    """The seed of a valid request for draws."""
    if not isinstance(n_samples, numbers.Integral) or n_samples < 1:
        raise InputError(f"n_samples must be a positive integer, not {n_samples!r}")
    try:
        own = isinstance(random_state, np.random.Generator)
        return int.from_bytes((random_state if own else check_random_state(random_state)).bytes(16))
    except ValueError as error:
        raise InputError(f"random_state: {error}") from None


def probability(model: Model, asker: str) -> RowFunction:
    """The probability (n,) of a classifier's positive class."""
    if not isinstance(model.task, CostTask):
        raise InputError(f"{asker} needs a classifier, but the model's task is {model.task.name}")
    return lambda X: expit(log_odds(model.curves(X)))


def outlier_score(model: Model, asker: str) -> RowFunction:
    """The logit (n,) of the level above which a row is outside, or less for a distant row."""
    if not isinstance(model.task, LevelSetTask):
        raise InputError(f"{asker} needs level sets, but the model's task is {model.task.name}")
    basis = cast(NystromBasis, model.basis.parts[0])

    def score(X: Array) -> Array:
        scores = turning_point(model.curves(X))
        if (distant := scores < DISTANT + 1).any():
            gaps = cdist(basis.embedding(X[distant]), basis.centers).min(axis=1)
            scores[distant] = DISTANT - gaps
        return scores

    return score


def default_quantity(model: Model) -> float | str:
    """What is explained unless the user says: a classifier's probability, or the usual level."""
    return "probability" if isinstance(model.task, CostTask) else default_level(model)


def quantity(model: Model, level: Any) -> tuple[RowFunction, Notices]:
    """One number (n,) a row: "mean", "probability", or the answer at a level.

    A classifier's answer counts as 1 for the positive class, and 0 for the other.
    """
    if isinstance(level, str) and level in ("mean", "probability"):
        return (mean if level == "mean" else probability)(model, f"the level {level!r}"), NO_NOTICES
    if not isinstance(level, numbers.Real):
        raise InputError(f"a level must be one number, 'mean' or 'probability', not {level!r}")
    task, (levels, notices) = model.task, check_levels(model, [float(level)])
    if isinstance(task, CostTask):
        return lambda X: 1.0 * (model.answer(X, levels)[:, 0] == task.labels[1]), notices
    return lambda X: model.answer(X, levels)[:, 0].astype(np.float64), notices
