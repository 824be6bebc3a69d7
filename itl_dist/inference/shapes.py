"""The shape and the far tails of quantile curves, from targets that the model has not seen."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_ndtr, ndtri

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves, adjust
from itl_dist.model.refinements import (
    INNER_SHARE,
    FloorShift,
    ParetoTail,
    ShapeMap,
    Side,
    floor_exit,
)
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.model.tasks.target_scale import TargetScale

_SHAPE_ROWS = 10_000
_FEWEST_SHAPE_ROWS = 500
_REACHES = 1.5, 1.25, 1.0
"""A curve is steadiest near its middle, but its range must reach into both modes."""
_BINS = 16
_KNOT_ROWS = 20
_MISPLACED_SHARE = 0.1
"""A shape is wrong if it misplaces this share of the targets, and twice what chance would."""

_SHIFT_DEVIATION = 0.3
"""The prior on a shift along z."""
_LEAST_EVIDENCE = 3.0
"""The gain in log-likelihood that three shifts need. Chance gives half of it."""

_EXCESSES = 500
_FEWEST_EXCESSES = 40
_LAST_SUPPORTED = 0.01
"""Up to the level with this share of the rows beyond it, the curves know best."""
_LIGHTEST, _HEAVIEST = -0.05, 0.75
"""A lighter tail is served by the curves' own normal one. At ξ = 1 the mean would be infinite."""
_CAP_REPEATS = 3
_NO_LIMIT = 1e300


def fit_shape(task: QuantileTask, curves: Curves, rows: Rows) -> tuple[ShapeMap, ...]:
    """A map that gives the curves the targets' own spread of places, if they clearly lack it."""
    curves, rows = curves[:_SHAPE_ROWS], rows[:_SHAPE_ROWS]
    u, cell = task.encode(rows.y)
    has_masses = (np.diff(task.scale.y) == 0).any() or np.median(cell) > 0.05
    if len(rows) < _FEWEST_SHAPE_ROWS or has_masses:
        return ()
    if (first := _shape_map(curves, u, rows.weight, _REACHES[0])) is None:
        return ()
    others = (_shape_map(curves, u, rows.weight, reach) for reach in _REACHES[1:])
    options = [(), *((shape,) for shape in (first, *others) if shape)]
    return min(options, key=lambda own: rows.weight @ task.criterion(adjust(curves, own), rows.y))


def _shape_map(curves: Curves, u: Array, weight: Array, reach: float) -> ShapeMap | None:
    low, width = ShapeMap.frame(curves, reach)
    found = ((u[:, None] - low) / width)[:, 0]
    z = ndtri((np.arange(64) + 0.5) / 64)
    some = slice(_FEWEST_SHAPE_ROWS)
    expected = ((curves[some].at(z) - low[some]) / width[some]).ravel()
    knots = int(np.clip(len(u) // (_BINS * _KNOT_ROWS), 2, 8))  # In each bin.
    shares = np.arange(1, knots * _BINS) / (knots * _BINS)
    before = weighted.quantile(expected, np.repeat(weight[some], len(z)), shares)
    after = weighted.quantile(found, weight, shares)
    bins = np.bincount(np.searchsorted(before[knots - 1 :: knots], found), weight, _BINS)
    misplaced = np.abs(bins / bins.sum() - 1 / _BINS).sum() / 2
    by_chance = np.sqrt(_BINS / (2 * np.pi) * (weight**2).sum()) / weight.sum()
    if misplaced < max(_MISPLACED_SHARE, 2 * by_chance) or not (np.diff(before) > 0).all():
        return None
    before, after = (np.r_[places[0] - 1, places, places[-1] + 1] for places in (before, after))
    return ShapeMap(reach, before, after)


def floor_of(scale: TargetScale) -> float | None:
    """The u at which a point mass on the lower bound ends, if there is one."""
    return float(scale.last(np.array([scale.low]))[0]) if (scale.y == scale.low).sum() > 1 else None


def fit_floor(scale: TargetScale, curves: Curves, rows: Rows) -> tuple[FloorShift, ...]:
    """Shifts that set the chance of a target above a floor that holds most, by probit regression.

    The pinball loss hardly feels that chance where it is small, but the mean is in proportion.
    """
    floor, sign = floor_of(scale), np.where(rows.y > scale.low, -1.0, 1.0)
    if floor is None or sign.mean() < 0:
        return ()
    exits, weight = floor_exit(curves, floor), rows.weight / rows.weight.mean()
    knots = np.unique(np.quantile(exits, [0.02, 0.5, 0.98]))
    hats = np.array([np.interp(exits, knots, unit) for unit in np.eye(len(knots))])

    def loss(shifts: Array) -> tuple[float, Array]:
        margin = sign * (exits + shifts @ hats)
        likelihood, prior = log_ndtr(margin), shifts / _SHIFT_DEVIATION**2
        slope = sign * np.exp(-(margin**2) / 2 - likelihood) / np.sqrt(2 * np.pi)
        return prior @ shifts / 2 - weight @ likelihood, prior - hats @ (weight * slope)

    best = minimize(loss, np.zeros(len(knots)), jac=True, method="L-BFGS-B")
    gain = loss(np.zeros(len(knots)))[0] - best.fun
    return (FloorShift(floor, knots, best.x),) if gain > _LEAST_EVIDENCE else ()


def fit_tails(
    scale: TargetScale, curves: Curves, rows: Rows, seen: Array
) -> tuple[ParetoTail, ...]:
    """A tail for each side on which the targets' is heavy. ``seen`` has all known targets.

    Rows on a floor say nothing of the tail, and may be left out.
    """
    floor = floor_of(scale)
    if (scale.y[1:][np.diff(scale.y) == 0] > scale.low).any() and not scale.step:
        return ()  # A smooth tail would pass over the other point masses.
    side, chance = Side(curves, scale, 1, floor), 1.0
    if floor is not None:
        above, chance = rows.y > scale.low, float(np.mean(seen > scale.low))
        side, rows = Side(curves[above], scale, 1, floor), rows[above]
    sides = [side] if floor is not None else [side, Side(curves, scale, -1, None)]
    return tuple(tail for side in sides if (tail := _fit_tail(side, rows, seen, chance)))


def _fit_tail(side: Side, rows: Rows, seen: Array, chance: float) -> ParetoTail | None:
    if len(rows) < _FEWEST_EXCESSES:
        return None
    share = float(np.clip(_EXCESSES / len(rows), 0.02, 0.1))
    inner, threshold = side.at(side.chance() * [INNER_SHARE * share, share]).T
    unit = threshold - inner
    offsets = np.arange(len(rows)) * 0.6180339887498949 % 1 - 0.5  # Spreads ties on a lattice.
    excess = side.sign * rows.y + side.scale.step * offsets - threshold
    beyond = (excess > 0) & (unit > 0)
    if beyond.sum() < _FEWEST_EXCESSES:
        return None
    shape, size = fit_pareto(excess[beyond] / unit[beyond], rows.weight[beyond])
    if shape < _LIGHTEST:
        return None
    start = min(share, _LAST_SUPPORTED / chance)
    limit = _NO_LIMIT if side.scale.step else upper_limit(side.sign * seen)
    return ParetoTail(side.scale, side.sign, side.floor, share, start, shape, size, limit)


def upper_limit(y: Array) -> float:
    """The largest target if it repeats, as a cap does, and else a number that never binds."""
    return float(y.max()) if (y == y.max()).sum() >= _CAP_REPEATS else _NO_LIMIT


def fit_pareto(excess: Array, weight: Array) -> tuple[float, float]:
    """The most likely shape ξ ≤ `_HEAVIEST` and scale σ of a generalised Pareto distribution.

    For a given ratio ξ / σ, the best ξ is the mean of log(1 + ratio · excess).
    """
    unit = float(np.median(excess))
    excess, least = excess / unit, -0.99 * unit / excess.max()

    def profile(position: float) -> tuple[float, float, float]:
        ratio = float(least + np.exp(position)) or 1e-12
        logs = float(np.average(np.log1p(ratio * excess), weights=weight))
        shape = min(logs, _HEAVIEST)
        return np.log(shape / ratio) + (1 + 1 / shape) * logs, shape, shape / ratio

    best = minimize_scalar(lambda position: profile(position)[0], bounds=(-8, 3)).x
    _, shape, size = profile(best)
    return shape, size * unit
