"""The shape of quantile curves, from targets that the model has not seen."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Step, adjust
from itl_dist.model.steps.shapes import FloorShift, ShapeMap, floor_exit
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks import Task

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


@held_out_fitter("shape")
def fit_shape(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """The chance of leaving a floor where most targets lie on one, and else any gap of modes."""
    task, curves, rows = model.task, held_out.through(model.curves), held_out.rows
    return fit_floor(task.scale, curves, rows) or fit_modes(task, curves, rows)


def fit_modes(task: Task, curves: Curves, rows: Rows) -> tuple[ShapeMap, ...]:
    """A map that gives the curves the targets' spread of places, if they clearly lack it."""
    curves, rows = curves[:_SHAPE_ROWS], rows[:_SHAPE_ROWS]
    u, cell = task.encode(rows.y)
    has_masses = (np.diff(task.scale.y) == 0).any() or np.median(cell) > 0.05
    if len(rows) < _FEWEST_SHAPE_ROWS or has_masses:
        return ()
    if (first := _shape_map(curves, u, rows.weight, _REACHES[0])) is None:
        return ()
    others = (_shape_map(curves, u, rows.weight, reach) for reach in _REACHES[1:])
    options = [(), *((shape,) for shape in (first, *others) if shape)]
    return min(
        options, key=lambda steps: rows.weight @ task.criterion(adjust(curves, steps), rows.y)
    )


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
