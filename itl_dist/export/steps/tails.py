"""The step that gives curves a heavy tail."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from itl_dist._util.records import Array
from itl_dist.export.curves import FLOOR_REACH, Curves
from itl_dist.export.graph import Tensor, constant, hstack, maximum, minimum, op, where
from itl_dist.export.maps import interpolate, smooth
from itl_dist.export.steps.base import curve_step
from itl_dist.model.steps.tails import _FAR_GRID, INNER_SHARE, ParetoTail


def _side(step: ParetoTail, curves: Curves) -> tuple[Tensor, Tensor]:
    """The mirrored targets (n, 3) at the step's three shares, and the last share's logarithm."""
    shares = np.array([INNER_SHARE * step.share, step.share, step.start])
    if step.floor is None:
        u, log_start = curves.at(-step.sign * ndtri(shares)), constant(np.log(step.start))
    else:
        reach = -FLOOR_REACH, FLOOR_REACH
        floor_exit = curves.floor_exit(np.array([step.floor]))

        def position(share: float) -> Tensor:
            return smooth(lambda z: -step.sign * ndtri(ndtr(-z) * share), floor_exit, *reach)

        u = curves.at_rows(hstack([position(share) for share in shares]))
        log_start = smooth(log_ndtr, -floor_exit, *reach) + np.log(step.start)
    return interpolate(step.scale.u, step.scale.y, u) * step.sign, log_start


def _excess(shape: float, depth: Tensor) -> Tensor:
    """(exp(ξ d) - 1) / ξ, by its series where the difference would lose its digits."""
    if abs(shape) < 1e-7:
        return depth * (depth * (shape / 2) + 1)
    return (op("Exp", depth * shape) - 1) / shape


@curve_step(ParetoTail)
def _pareto_tail(step: ParetoTail, curves: Curves) -> Curves:
    z = np.sort(step.sign * curves.grid)
    grid = np.sort(step.sign * np.r_[z, _FAR_GRID[z[-1] + 0.1 < _FAR_GRID]])
    targets, log_start = _side(step, curves)
    inner, threshold, base = (targets.columns([k]) for k in range(3))
    unit = threshold - inner
    if step.unit_line is not None:
        unit = maximum(threshold * step.unit_line[1] + step.unit_line[0], 0)
    size = unit * (step.size * (step.share / step.start) ** step.shape)
    outward = maximum if step.sign > 0 else minimum

    def tail(z: Array, values: Tensor) -> Tensor:
        depth = log_start - log_ndtr(-step.sign * z)
        y = minimum(base + size * _excess(step.shape, depth), maximum(base, step.limit))
        u = interpolate(step.scale.y, step.scale.u, y * step.sign)
        return where(depth > 0, u if step.unit_line is None else outward(u, values), values)

    def points(j: Array) -> Tensor:
        values, far = curves.at(grid[j]), step.sign * grid[j] >= -ndtri(step.start)
        if not far.any():
            return values
        outer = tail(grid[j][far], values.columns(np.flatnonzero(far)))
        if far.all():
            return outer
        return hstack([values.columns(np.flatnonzero(~far)), outer][:: step.sign])

    return Curves(grid, points)
