"""Means that add up to the actual total, among low answers and high ones alike."""

from dataclasses import replace

import numpy as np

from itl_dist._util.hashing import even_offsets
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence
from itl_dist.calibration.shapes import floor_of
from itl_dist.calibration.stages import fitter
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Step
from itl_dist.model.steps.means import MeanCorrection
from itl_dist.model.steps.monotone import Monotone
from itl_dist.model.tasks import Task

FEWEST_ROWS = 1000
"""The total of fewer targets is too noisy to aim at."""
_ROWS = 16_000
_CONSTRAINED_ROWS = 1000
_CLOSE_ENOUGH = 0.005
"""A mean may miss by this share of the targets' mean size."""
_LARGEST_AMOUNT = 0.4
"""A total that needs more is owed to a few targets, which should not move every answer."""
_TILT = np.linspace(-1, 1, 5)


@fitter("mean")
def fit_mean(model: Model, evidence: Evidence) -> tuple[Step, ...]:
    """The correction under which a calibrated model's means of the training rows add up.

    The model was fitted to those rows, and its means would seem to vary too little on them. So
    how the amount varies from low answers to high ones is learned on held-out rows alone.
    """
    task, rows, unconstrained = model.task, evidence.sample, model.curves.without(Monotone)
    # The training total does not apply to a later period, or to fresh rows that moved the levels.
    if rows is None or evidence.by_time or evidence.kept("groups"):
        return ()
    if len(rows) < FEWEST_ROWS or not unconstrained.steps:
        return ()
    some = rows[: min(_ROWS, max(len(rows) // 4, 2 * FEWEST_ROWS))]
    curves = unconstrained(some.X)
    means = _means(task, curves)
    gap = _gap(means, some, rows)
    if model.curves.find(Monotone):
        few = some[:_CONSTRAINED_ROWS]
        moves = _means(task, model.curves(few.X)) - means[: len(few)]
        gap -= float(np.average(moves, weights=few.weight))
    tolerance = _CLOSE_ENOUGH * np.average(np.abs(rows.y), weights=rows.weight)
    if not abs(gap) > tolerance:
        return ()
    # From here on only changes of the mean count, which a few rows measure well.
    curves, weight, means = curves[:4000], some.weight[:4000], means[:4000]
    correction = _neutral(task, curves)
    if evidence.held_out is not None:
        held_out = evidence.held_out[:_ROWS]
        correction = _tilted(task, correction, held_out.through(unconstrained), held_out.rows)

    def miss(amount: float) -> float:
        moved = _means(task, replace(correction, amounts=correction.amounts + amount)(curves))
        return float(np.average(moved - means, weights=weight)) - gap

    last, amount, last_miss = 0.0, 0.02 * np.sign(gap), miss(0.0)
    for _ in range(5):  # The secant method.
        if abs(found := miss(amount)) < tolerance / 4:
            return (replace(correction, amounts=correction.amounts + amount),)
        if found == last_miss:
            break
        step = found * (amount - last) / (found - last_miss)
        last, last_miss = amount, found
        amount = float(np.clip(amount - step, -_LARGEST_AMOUNT, _LARGEST_AMOUNT))
    return ()


def _means(task: Task, curves: Curves) -> Array:
    """Each row's mean. For quantiles it is a midpoint sum, far cheaper than the exact integral."""
    if "distribution" not in task.answers:
        return task.answer(curves, np.array([0.5]))[:, 0]
    # Rows start at different offsets, so that the errors at a jump of Q average out.
    offsets = even_offsets(len(curves.values))[:, None] - 0.5
    z = np.arange(-5, 6.5, 0.2) + 0.2 * offsets
    density = np.exp(-(z**2) / 2)
    return np.asarray((task.scale.decode(curves.at(z)) * density).sum(1) / density.sum(1))


def _gap(means: Array, some: Rows, rows: Rows) -> float:
    """The mean of y - m over all rows, from m on ``some``: a regression estimate."""
    moments = np.cov(means, some.y, aweights=some.weight)
    slope = np.clip(moments[0, 1] / moments[1, 1], 0, 1) if moments[1, 1] > 0 else 0.0
    rest = np.average(means - slope * some.y, weights=some.weight)
    return float((1 - slope) * np.average(rows.y, weights=rows.weight) - rest)


def _neutral(task: Task, curves: Curves) -> MeanCorrection:
    """A correction that moves nothing yet, with heights at the middles of the rows' fifths."""
    heights, scale = np.quantile(curves.at(np.ones(1)), 0.5 + 0.4 * _TILT), task.scale
    if "distribution" not in task.answers:
        floor = float(scale.last(np.zeros(1))[0]) if scale.low == 0 else None
        return MeanCorrection(heights, np.zeros(len(_TILT)), floor, True)
    # Counts gain their mean by coming more often, and amounts by being larger.
    return MeanCorrection(
        heights, np.zeros(len(_TILT)), None if scale.step else floor_of(scale), False
    )


def _tilted(task: Task, neutral: MeanCorrection, curves: Curves, rows: Rows) -> MeanCorrection:
    """Amounts that rise or fall with the height, as far as fresh rows clearly ask for it."""
    means = _means(task, curves)
    gains = (_means(task, replace(neutral, amounts=neutral.amounts + 0.05)(curves)) - means) / 0.05
    if not (total := rows.weight @ gains) > 0:
        return neutral
    tilt = np.interp(curves.at(np.ones(1))[:, 0], neutral.heights, _TILT)
    center = rows.weight @ (gains * tilt) / total
    lever = rows.weight * (tilt - center)
    terms = lever * (rows.y - means)
    if terms.sum() ** 2 <= 2 * (terms @ terms):
        return neutral
    trust = 1 - 2 * (terms @ terms) / terms.sum() ** 2
    slope = np.clip(trust * terms.sum() / (lever @ (gains * tilt)), -0.25, 0.25)
    return replace(neutral, amounts=slope * (_TILT - center))
