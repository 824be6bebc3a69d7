"""Calibration of quantile curves on held-out targets u."""

from dataclasses import replace
from itertools import permutations

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import ndtr, ndtri

from itl_dist._util import weighted
from itl_dist._util.hashing import even_offsets
from itl_dist._util.records import Array
from itl_dist.calibration.levels import CALIBRATORS, Calibrator, largest_stretch, trusted_positions
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep
from itl_dist.model.steps.levels import LevelMap, LocalLevelMap, Stretch
from itl_dist.model.tasks import Task

_STRETCH_ROWS = 10_000
_LOCAL_ROWS = 600


def fit_quantiles(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """Fit the width of the curves, then move each level to where it covers its share."""
    (middle, width), (cells, offsets), weight = (
        task.encode(rows.y),
        _cells(task, rows.y),
        rows.weight,
    )
    placed, most = middle + width * (2 * offsets - 1), largest_stretch(task)
    stretch = fit_stretch(curves, placed, weight, task.score_levels, most)
    if len(np.unique(rows.y)) <= 5 and (width > 0).all():
        stretch = rescale_for_cells(stretch, curves, cells, weight)
        if task.constrained:
            stretch = replace(stretch, factor=min(stretch.factor, most))
    curves = stretch(curves)
    u = place_in_cells(curves, cells, offsets)
    local = None if task.constrained else fit_local_map(curves, u, weight)
    return stretch, local or fit_level_map(curves, u, weight)


def match_quantiles(task: Task, curves: Curves, rows: Rows) -> Array:
    """The position below which each level's share of the targets lies."""
    u = place_in_cells(curves, *_cells(task, rows.y))
    return fit_level_map(curves, u, rows.weight).positions


CALIBRATORS["quantiles"] = Calibrator(fit_quantiles, match_quantiles)


def _cells(task: Task, y: Array) -> tuple[Array, Array]:
    """The ends (2, n) of each target's cell of u, and an offset in [0, 1) to place it at."""
    middle, width = task.encode(y)
    cells = np.array([middle - width, middle + width])
    cells[0, (width > 0) & (y <= task.scale.low)] = -np.inf
    cells[1, (width > 0) & (y >= task.scale.high)] = np.inf
    return cells, even_offsets(len(y) + 1)[1:]


def fit_stretch(
    curves: Curves, u: Array, weight: Array, levels: Array, most: float = 10.0
) -> Stretch:
    """The factor, up to ``most``, and the added slope with the least pinball loss at ``levels``."""
    curves, u, weight = curves[:_STRETCH_ROWS], u[:_STRETCH_ROWS], weight[:_STRETCH_ROWS]
    z = ndtri(levels)
    middle = curves.at(np.zeros(1))
    residual, reach = u[:, None] - middle, curves.at(z) - middle
    unit = float(np.average(np.abs(residual[:, 0]), weights=weight)) or 1.0
    share = weight[:, None] / weight.sum() / unit

    def loss(point: Array) -> tuple[float, Array]:
        miss = residual - point[0] * reach - point[1] * unit * z
        derivative = share * (levels - (miss < 0))
        return (derivative * miss).sum(), -np.array(
            [(derivative * reach).sum(), unit * (derivative @ z).sum()]
        )

    # The least slope keeps every curve rising, so that each target has a position on it.
    bounds = [(0.0, most), (1e-3, 10.0)]
    best = minimize(loss, [1.0, 0.1], jac=True, bounds=bounds, options={"maxfun": 12}).x
    return Stretch(float(best[0]), float(best[1] * unit))


def rescale_for_cells(stretch: Stretch, curves: Curves, cells: Array, weight: Array) -> Stretch:
    """The multiple of a stretch under which discrete targets' ``cells`` (2, n) are most likely."""
    curves, weight = curves[:_STRETCH_ROWS], weight[:_STRETCH_ROWS]

    def scaled(log_factor: float) -> Stretch:
        return Stretch(
            *(float(term * np.exp(log_factor)) for term in (stretch.factor, stretch.slope))
        )

    def loss(log_factor: float) -> float:
        low, high = (
            ndtr(scaled(log_factor)(curves).position(edge[:_STRETCH_ROWS])) for edge in cells
        )
        return float(-weight @ np.log(high - low + 1e-6))

    return scaled(minimize_scalar(loss, bounds=(-1.5, 1.0), options={"xatol": 0.02}).x)


def place_in_cells(curves: Curves, cells: Array, offsets: Array) -> Array:
    """A u in each cell (2, n), at ``offsets`` in [0, 1) through the levels that the cell spans.

    Spreading targets evenly over u instead would ask the curves for a kink at each cell's edge.
    """
    low, high = (ndtr(curves.position(edge)) for edge in cells)
    z = ndtri(np.clip(low + offsets * (high - low), 1e-15, 1 - 1e-15))
    return np.asarray(np.clip(curves.at(z[:, None])[:, 0], *cells))


def fit_level_map(curves: Curves, u: Array, weight: Array) -> LevelMap:
    """Move each level to the position on the curves below which its share of targets lies."""
    return LevelMap(_positions(curves.grid, curves.position(u), weight))


def fit_local_map(curves: Curves, u: Array, weight: Array) -> LocalLevelMap | None:
    """Level maps that depend on the middle of the curve, if they pay on rows they did not see.

    They give skewed and two-peaked targets the shape that overfitted residuals hide.
    """
    count = min(len(u) // _LOCAL_ROWS, 9)
    middle = curves.at(np.zeros(1))[:, 0]
    middles = np.unique(np.quantile(middle, np.linspace(0.03, 0.97, max(count, 1))))
    if len(middles) < 3:
        return None
    place, found = np.interp(middle, middles, np.arange(len(middles))), curves.position(u)

    def fit(rows: slice) -> LocalLevelMap:
        nearness = np.maximum(1 - np.abs(place[rows] - np.arange(len(middles))[:, None]), 0)
        each = [(found[rows][near > 0], (near * weight[rows])[near > 0]) for near in nearness]
        return LocalLevelMap(middles, np.array([_positions(curves.grid, *group) for group in each]))

    gains, z = [], np.linspace(-2, 2, 9)
    for seen, new in permutations([slice(0, _STRETCH_ROWS, 2), slice(1, _STRETCH_ROWS, 2)]):
        maps = LevelMap(_positions(curves.grid, found[seen], weight[seen])), fit(seen)
        misses = (u[new, None] - level_map(curves[new]).at(z) for level_map in maps)
        whole, local = ((miss * (ndtr(z) - (miss < 0))).sum(axis=1) for miss in misses)
        gains.append((whole - local) * weight[new])
    gain = np.concatenate(gains)
    return fit(slice(None)) if gain.sum() > np.linalg.norm(gain) else None


def _positions(grid: Array, found: Array, weight: Array) -> Array:
    if len(found) == 0:
        return grid
    return trusted_positions(grid, ndtr(grid), weighted.quantile(found, weight, ndtr(grid)), weight)
