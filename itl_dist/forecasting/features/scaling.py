"""The scale u on which the kernel model sees the targets, so that series of any size are alike.

| Scaling | u | Why |
|---|---|---|
| levels | (y - forecast) / error | |
| counts | (√(y + ¼) - √forecast) / its error | Poisson's counts have one spread on that scale |
| small counts | y, but for the few large ones | Their steps matter more than their sizes differ |
| amounts | y / (error + forecast / 2), if zeros may come | Their point mass stays in one place |
| none | y / a constant | The known columns say all that the past would |
"""

from typing import Literal

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from itl_dist._util.records import Array

Scaling = Literal["levels", "counts", "small counts", "amounts", "none"]

LARGEST = 50.0
"""u is cut off here. Quantiles do not feel it, and a flat past makes no infinity."""
DEVIATION_OVER_ERROR = 1.25
"""As in a normal distribution."""
_ZERO_REACH = 8.0
"""A forecast within so many errors of zero may see zeros."""
_COUNT_ERROR = 4.0
"""Among small counts, those that err by more are scaled down until they do not."""


def base_and_scale(
    scaling: Scaling, forecast: Array, error: Array, constant: float
) -> tuple[Array, Array]:
    """What is taken from each row's target, or from its root, and what it is then divided by."""
    if scaling == "levels":
        return forecast, error
    if scaling == "none":
        return np.zeros(len(error)), np.full(len(error), constant)
    if scaling == "counts":
        mean = np.maximum(forecast, 0)
        return np.sqrt(mean), np.maximum(DEVIATION_OVER_ERROR * error / np.sqrt(4 * mean + 1), 0.5)
    base = forecast - forecast.clip(-_ZERO_REACH * error, _ZERO_REACH * error)
    if scaling == "small counts":
        return np.rint(base), np.maximum(error / _COUNT_ERROR, 1)
    return base, error + np.abs(forecast - base) / 2


def scaled(scaling: Scaling, y: Array, base: Array, scale: Array, chance: Array) -> Array:
    """u for the targets. A count stands for all that rounds to it, and ``chance`` picks a point.

    Under a standard normal, that point is equally likely to be anywhere in the count's range.
    """
    if scaling != "counts":
        u = (y - base) / scale
        if scaling == "small counts":
            return np.asarray(np.rint(u.clip(0, 2 * LARGEST)))
        least = np.where((y >= 0) & (scaling == "amounts"), 0, -LARGEST)
        return np.asarray(u.clip(least, LARGEST))
    low, high = ((np.sqrt(np.maximum(y + side, 0) + 0.25) - base) / scale for side in (-0.5, 0.5))
    side = np.where(low > 0, -1, 1)  # The nearer tail keeps its digits.
    low = np.where(y > 0, low, -np.inf)
    ends = log_ndtr(side * low) + np.log1p(-chance), log_ndtr(side * high) + np.log(chance + 1e-12)
    return np.asarray(side * ndtri_exp(np.minimum(np.logaddexp(*ends), -1e-300))).clip(
        -LARGEST, LARGEST
    )


def from_roots(roots: Array) -> Array:
    """The counts whose √(y + ¼) these are, before rounding. Below zero they go on falling."""
    return np.asarray(roots * np.abs(roots) - 0.25)
