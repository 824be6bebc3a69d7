"""Means that add up to the actual total, among low answers and high ones alike."""

from dataclasses import replace
from typing import cast

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.hashing import even_offsets
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import fitter
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model, chunks
from itl_dist.model.steps.base import Step
from itl_dist.model.steps.means import MeanCorrection
from itl_dist.model.tasks import Task

FEWEST_ROWS = 1000
"""The total of fewer targets is too noisy to aim at."""
_ROWS = 16_000
_CLOSE_ENOUGH = 0.005
"""A mean may miss by this share of the targets' mean size."""
_LARGEST_AMOUNT = 0.4
"""A total that needs more is owed to a few targets, which should not move every answer."""
_FREE_COVERAGE = 0.025
"""Beyond this, a correction may move coverage by no larger a share than the total was off."""
_DRIFT_ERRORS = 2.5
"""The standard errors by which the newest rows must differ from all, for a drift to be real."""
_MOVED_ROWS = 4000
"""A change of the mean is measured well on few rows."""
_TILT = np.linspace(-1, 1, 5)


@fitter("mean")
def fit_mean(model: Model, evidence: Evidence) -> tuple[Step, ...]:
    """The correction under which a calibrated model's means add up, at the least held-out loss.

    The total is that of the training rows, or else of the fresh ones. The model was fitted to the
    former, and its means would seem to vary too little on them. So how the amount varies from low
    answers to high ones is learned on held-out rows alone.
    """
    task, held_out = model.task, evidence.held_out
    if held_out is None and (evidence.by_time or evidence.kept("groups")):
        return evidence.kept("mean")  # The training total says nothing of the rows that set it.
    rows = evidence.sample or cast(HeldOut, held_out).rows
    if len(rows) < FEWEST_ROWS or all(step.stage == "constraints" for step in model.steps):
        return ()
    some = rows[: min(_ROWS, max(len(rows) // 4, 2 * FEWEST_ROWS))]
    curves = Curves.join(list(ordered_map(model.curves, chunks(some.X), evidence.threads)))
    means, judges = _means(task, curves), HeldOut(some, curves)
    gap = _gap(means, some, rows)
    if held_out is not None:
        judges = HeldOut(
            held_out.rows[:_ROWS], held_out[:_ROWS].through(model.curves, evidence.threads)
        )
    if evidence.by_time:
        deviation = weighted.mean_and_deviation(some.y - means, some.weight)[1]
        gap = _gap_after_drift(task, gap, deviation, judges)
    size = np.average(np.abs(rows.y), weights=rows.weight)
    if not abs(gap) > (tolerance := _CLOSE_ENOUGH * size):
        return ()
    moved, found = HeldOut(some, curves)[:_MOVED_ROWS], []
    for form in _forms(task, moved.curves):
        form = form if held_out is None else _tilted(task, form, judges.curves, judges.rows)
        found += _closing(task, form, moved, gap, tolerance)
    allowed = max(abs(gap) / size, _FREE_COVERAGE)
    found = [it for it in found if _coverage_moved(task, it, judges[:_MOVED_ROWS]) <= allowed]

    def loss(correction: MeanCorrection) -> float:
        return float(judges.rows.weight @ task.criterion(correction(judges.curves), judges.rows.y))

    return (min(found, key=loss),) if found else ()


def _coverage_moved(task: Task, correction: MeanCorrection, judges: HeldOut) -> float:
    """The largest change in the share of targets that a quantile covers."""
    if "distribution" not in task.answers:
        return 0.0
    z, target = task.warp(task.score_levels), task.encode(judges.rows.y)[0][:, None]
    before, after = (target <= it.at(z) for it in (judges.curves, correction(judges.curves)))
    moves = np.average(after.astype(float) - before, axis=0, weights=judges.rows.weight)
    return float(np.abs(moves).max())


def _closing(
    task: Task, form: MeanCorrection, moved: HeldOut, gap: float, tolerance: float
) -> list[MeanCorrection]:
    """The form with the amount that raises the mean by ``gap``, if the secant method finds one."""
    means = _means(task, moved.curves)

    def miss(amount: float) -> float:
        after = _means(task, replace(form, amounts=form.amounts + amount)(moved.curves))
        return float(np.average(after - means, weights=moved.rows.weight)) - gap

    last, amount, last_miss = 0.0, 0.02 * np.sign(gap), miss(0.0)
    for _ in range(5):
        if abs(found := miss(amount)) < tolerance / 4:
            return [replace(form, amounts=form.amounts + amount)]
        if found == last_miss:
            break
        step = found * (amount - last) / (found - last_miss)
        last, last_miss = amount, found
        amount = float(np.clip(amount - step, -_LARGEST_AMOUNT, _LARGEST_AMOUNT))
    return []


def _gap_after_drift(task: Task, gap: float, deviation: float, newest: HeldOut) -> float:
    """The gap of all rows, which gives way to that of the newest as far as those clearly differ.

    The levels were calibrated on the newest rows. If they follow only those rows' noise, the total
    of all rows knows better. If they follow a drift, that total would undo it. ``deviation`` is
    that of all rows' errors, since a few rows understate that of a heavy tail.
    """
    errors, weight = newest.rows.y - _means(task, newest.curves), newest.rows.weight
    new_gap, new_deviation = weighted.mean_and_deviation(errors, weight)
    noise = _DRIFT_ERRORS * max(deviation, new_deviation) * np.linalg.norm(weight) / weight.sum()

    def trust(difference: float) -> float:
        return float(1 - (noise / difference) ** 4) if abs(difference) > noise else 0.0

    return gap + trust(new_gap - gap) * (trust(new_gap) * new_gap - gap)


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


def _forms(task: Task, curves: Curves) -> list[MeanCorrection]:
    """Corrections that move nothing yet, with heights at the middles of the rows' fifths."""
    heights, scale = np.quantile(curves.at(np.ones(1)), 0.5 + 0.4 * _TILT), task.scale
    if "distribution" not in task.answers:
        floor = float(scale.last(np.zeros(1))[0]) if scale.low == 0 else None
        if task.constrained and floor is not None:
            return [MeanCorrection(heights, np.zeros(len(_TILT)), floor, False, pivot=floor)]
        return [MeanCorrection(heights, np.zeros(len(_TILT)), floor, True)]
    # Counts gain their mean by coming more often, and amounts by being larger.
    stretch = MeanCorrection(
        heights, np.zeros(len(_TILT)), None if scale.step else scale.floor, False
    )
    along_levels = replace(stretch, along_levels=True)
    if not task.constrained:
        return [stretch, along_levels]
    middle = float(np.median(curves.at(np.zeros(1))))
    pivot = middle if stretch.floor is None else max(middle, stretch.floor)
    return [replace(stretch, pivot=pivot), along_levels, replace(stretch, floor=None, shifts=True)]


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
    least = 0.0 if task.constrained else -0.25
    slope = np.clip(trust * terms.sum() / (lever @ (gains * tilt)), least, 0.25)
    return replace(neutral, amounts=slope * (_TILT - center))
