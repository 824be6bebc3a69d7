"""Whole numbers that name things, such as shops, and whose order says little."""

from collections.abc import Sequence

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.columns import MAX_CODES
from itl_dist.training.sampling.residuals import Residuals

_FEWEST_CODES = 16
"""Trees tell fewer values apart as well in any order."""
_MOST_CANDIDATES = 64
_LEAST_GAIN = 0.02
"""The share of the held-out squared error that a value's mean must save on its neighbours'."""
_ERRORS = 4
"""That gain must also be this many standard errors, since many columns may be tried."""
_SPIKES = 3
"""A few special values, such as zero, do not make a number a code, so the strongest are ignored."""


def whole_fields(X: Array, fields: Sequence[int]) -> list[int]:
    """Those of the fields that could be codes, by their first rows. Of many, the widest."""
    some = np.nan_to_num(X[:200, fields])
    spans = np.ptp(some, axis=0) * (some == np.rint(some)).all(axis=0)
    widest = np.argsort(-spans, kind="stable")[:_MOST_CANDIDATES]
    return [fields[k] for k in widest if spans[k] >= _FEWEST_CODES - 1]


def are_codes(X: Array, field: int, residuals: Residuals, held_out: Array) -> bool:
    """Whether each value's mean predicts the held-out rows far better than its neighbours' do."""
    known = ~np.isnan(X[:, field])
    values, code = np.unique(X[known, field], return_inverse=True)
    if not _FEWEST_CODES <= len(values) <= len(code) / 2:
        return False
    u, held_out = residuals.with_effect(field)[known], held_out[known]
    u = u - u.mean()
    counts = np.bincount(code[~held_out], minlength=len(values))
    sums = np.bincount(code[~held_out], u[~held_out], len(values))
    strength = sums**2 / np.maximum(counts, 1)
    within = (u[~held_out] @ u[~held_out] - strength.sum()) / max(
        np.maximum(counts - 1, 0).sum(), 1
    )
    if not 0 <= within < u.var():
        return False
    prior = within / (u.var() - within) + 1e-9
    around = [1, 1, 0, 1, 1]
    by_value = sums / (counts + prior)
    near = np.convolve(sums, around, "same") / (np.convolve(counts, around, "same") + prior)
    tested = held_out & ~np.isin(code, np.argsort(strength)[-_SPIKES:])
    if tested.sum() < 2 * _FEWEST_CODES:
        return False
    u, code = u[tested], code[tested]
    error, near_errors = np.mean(u**2), (u - near[code]) ** 2
    gains = min(u**2, near_errors, key=np.mean) - (u - by_value[code]) ** 2
    needed = _LEAST_GAIN * error, _ERRORS * gains.std() / len(u) ** 0.5, error - near_errors.mean()
    return bool(gains.mean() > max(needed))


def ranked_codes(x: Array) -> Array:
    """The distinct values, the most frequent first."""
    values, counts = np.unique(x[~np.isnan(x)], return_counts=True)
    return np.asarray(values[np.argsort(-counts, kind="stable")][:MAX_CODES])
