"""The shape of quantile curves, from targets that the model has not seen."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.floor import fit_floor
from itl_dist.calibration.quantiles import match_quantiles
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Step, adjust
from itl_dist.model.steps.shapes import ShapeMap
from itl_dist.model.steps.typical import TypicalShape, TypicalValues
from itl_dist.model.tasks.columns import signs_by_field

_SHAPE_ROWS = 10_000
_FEWEST_SHAPE_ROWS = 500
_REACHES = 1.5, 1.25, 1.0
"""A curve is steadiest near its middle, but its range must reach into both modes."""
_BINS = 16
_KNOT_ROWS = 20
_MISPLACED_SHARE = 0.1
"""A shape is wrong if it misplaces this share of the targets, and twice what chance would."""


@held_out_fitter("shape")
def fit_shape(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """The chance of leaving a floor where most targets lie on one, and else any gap of modes."""
    return fit_floor(model, held_out) or _fit_modes(model, held_out)


def _fit_modes(model: Model, held_out: HeldOut) -> tuple[Step, ...]:
    """A map that gives the curves the targets' spread of places, if they clearly lack it."""
    task, rows = model.task, held_out.rows[:_SHAPE_ROWS]
    u, cell = task.encode(rows.y)
    has_masses = (np.diff(task.scale.y) == 0).any() or np.median(cell) > 0.05
    if len(rows) < _FEWEST_SHAPE_ROWS or has_masses:
        return ()
    curves = held_out[:_SHAPE_ROWS].through(model.curves)
    if (first := _shape_map(curves, u, rows.weight, _REACHES[0])) is None:
        return ()
    others = (_shape_map(curves, u, rows.weight, reach) for reach in _REACHES[1:])
    options = [
        (replace(shape, positions=match_quantiles(task, shape(curves), rows)),)
        for shape in filter(None, (first, *others))
    ]

    def loss(steps: tuple[ShapeMap, ...]) -> float:
        return float(rows.weight @ task.criterion(adjust(curves, steps), rows.y))

    best = min([(), *options], key=loss)
    return _in_order(model, held_out[:_SHAPE_ROWS], *best) if best and task.constrained else best


def _in_order(model: Model, held_out: HeldOut, shape: ShapeMap) -> tuple[Step, ...]:
    """The map in a form that keeps order in x, and the levels after it, if that still pays."""
    task, rows = model.task, held_out.rows
    typical = TypicalValues.of(rows.X, signs_by_field(task.monotonic_cst, model.encoder))
    step = TypicalShape(shape, typical)
    curves = held_out.through(model.with_steps(step).curves)
    positions = match_quantiles(task, curves, rows).clip(*curves.grid[[0, -1]])
    before = task.criterion(held_out.through(model.curves), rows.y)
    after = task.criterion(Curves(curves.grid, curves.at(positions)), rows.y)
    pays = weighted.clear_gain(before, after, rows.weight, 1.0)
    return (replace(step, positions=positions),) if pays else ()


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
