"""From the log-odds of ending in each interval to quantiles, as in `Intervals.quantiles`."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from itl_dist._util.records import Array
from itl_dist.export.graph import Tensor, integers, maximum, op, take, take_in_rows, where
from itl_dist.export.maps import smooth
from itl_dist.model.tasks.hazards import _LARGEST_LOGIT, _SLOPES, Intervals


def cumulative_hazards(logits: Tensor) -> Tensor:
    """H (n, m), where exp(-H) is the chance to outlast each interval."""
    odds = op("Exp", logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT))
    return op("CumSum", op("Log", odds + 1), integers(1))


def normal_scores(hazards: Tensor, intervals: int) -> Tensor:
    """z = Φ⁻¹(1 - exp(-H)) within 1e-7, for `cumulative_hazards` of so many intervals.

    ONNX has no Φ⁻¹. As a function of log H, z is smooth in both tails.
    """
    reach = -_LARGEST_LOGIT, np.log(intervals * _LARGEST_LOGIT)
    return smooth(lambda t: -ndtri_exp(-np.exp(t)), op("Log", hazards), *reach, pieces=64)


def quantiles(intervals: Intervals, logits: Tensor, grid: Array) -> Tensor:
    """The encoded quantiles (n, G) at the levels Φ(grid), for log-odds (n, m)."""
    u, hazards = intervals.edges[1:], cumulative_hazards(logits)
    z, last = normal_scores(hazards, len(u)), len(u) - 1
    if not last:
        return (grid - z) * _SLOPES[0] + u
    third = max(len(u) // 3, 1)
    low, high = (
        ((u[b] - u[a]) / maximum(z.columns([b]) - z.columns([a]), 1e-9)).clip(*_SLOPES)
        for a, b in ((0, third), (last - third, last))
    )
    # Pieces are found by H, since the approximate z need not rise where the hazard is tiny.
    passed = hazards.reshape(0, 1, -1) <= -log_ndtr(-grid)[:, None]
    count = op("ReduceSum", passed.astype(np.float32), integers([2]), keepdims=0)
    piece = (count - 1).clip(0, last - 1).astype(np.int64)
    start = take_in_rows(z, piece)
    share = ((grid - start) / maximum(take_in_rows(z, piece + 1) - start, 1e-12)).clip(0, 1)
    values = take(u, piece) + share * take(np.diff(u), piece)
    before, after = grid - z.columns([0]), grid - z.columns([last])
    return values + where(before < 0, before * low, maximum(after, 0) * high)
