"""Means that add up to the actual total, among low answers and high ones alike."""

from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.inference.shapes import floor_of
from itl_dist.model.curves import Curves, adjust
from itl_dist.model.fitted import Model
from itl_dist.model.refinements import Balance
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.model.tasks.regression import RegressionTask

FEWEST_ROWS = 1000
"""The total of fewer targets is too noisy to aim at."""
_ROWS = 16_000
_CONSTRAINED_ROWS = 1000
_CLOSE_ENOUGH = 0.005
"""A mean may miss by this share of the targets' mean size."""
_LARGEST_AMOUNT = 0.4
"""A total that needs more is owed to a few targets, which should not move every answer."""
_TILT = np.linspace(-1, 1, 5)


def balanced(model: Model, rows: Rows, fresh: tuple[Curves, Rows] | None) -> Model:
    """The model with a `Balance` under which its means of ``rows``, in random order, add up.

    The model may have been fitted to those rows, and would then seem too timid on them. So how
    the amount varies from low answers to high ones is learned on ``fresh`` rows alone, which come
    with their curves before calibration.
    """
    task = model.task
    if not isinstance(task, RegressionTask) or len(rows) < FEWEST_ROWS:
        return model
    some = rows[: min(_ROWS, max(len(rows) // 4, 2 * FEWEST_ROWS))]
    curves = model.unconstrained(some.X)
    means = _means(task, curves)
    gap = _gap(means, some, rows)
    if model.monotone is not None:
        few = some[:_CONSTRAINED_ROWS]
        moves = _means(task, model.curves(few.X)) - means[: len(few)]
        gap -= float(np.average(moves, weights=few.weight))
    tolerance = _CLOSE_ENOUGH * np.average(np.abs(rows.y), weights=rows.weight)
    if not abs(gap) > tolerance:
        return model
    # From here on only changes of the mean count, which a few rows measure well.
    curves, weight, means = curves[:4000], some.weight[:4000], means[:4000]
    balance = _level(task, curves)
    if fresh is not None:
        calibrated = adjust(fresh[0][:_ROWS], model.calibration)
        balance = _tilted(task, balance, calibrated, fresh[1][:_ROWS])

    def miss(amount: float) -> float:
        moved = _means(task, replace(balance, amounts=balance.amounts + amount)(curves))
        return float(np.average(moved - means, weights=weight)) - gap

    last, amount, last_miss = 0.0, 0.02 * np.sign(gap), miss(0.0)
    for _ in range(5):  # The secant method.
        if abs(found := miss(amount)) < tolerance / 4:
            balance = replace(balance, amounts=balance.amounts + amount)
            return replace(model, calibration=(*model.calibration, balance))
        if found == last_miss:
            break
        step = found * (amount - last) / (found - last_miss)
        last, last_miss = amount, found
        amount = float(np.clip(amount - step, -_LARGEST_AMOUNT, _LARGEST_AMOUNT))
    return model


def _means(task: RegressionTask, curves: Curves) -> Array:
    """Each row's mean. For quantiles it is a midpoint sum, far cheaper than the exact integral."""
    if isinstance(task, ExpectileTask):
        return task.answer(curves, np.array([0.5]))[:, 0]
    # Rows start at different offsets, so that the errors at a jump of Q average out.
    offsets = np.arange(len(curves.values))[:, None] * 0.6180339887498949 % 1 - 0.5
    z = np.arange(-5, 6.5, 0.2) + 0.2 * offsets
    density = np.exp(-(z**2) / 2)
    return np.asarray((task.scale.decode(curves.at(z)) * density).sum(1) / density.sum(1))


def _gap(means: Array, some: Rows, rows: Rows) -> float:
    """The mean of y - m over all rows, from m on ``some``: a regression estimate."""
    moments = np.cov(means, some.y, aweights=some.weight)
    slope = np.clip(moments[0, 1] / moments[1, 1], 0, 1) if moments[1, 1] > 0 else 0.0
    rest = np.average(means - slope * some.y, weights=some.weight)
    return float((1 - slope) * np.average(rows.y, weights=rows.weight) - rest)


def _level(task: RegressionTask, curves: Curves) -> Balance:
    """A balance that moves nothing yet, with heights at the middles of the rows' fifths."""
    heights, scale = np.quantile(curves.at(np.ones(1)), 0.5 + 0.4 * _TILT), task.scale
    if isinstance(task, ExpectileTask):
        floor = float(scale.last(np.zeros(1))[0]) if scale.low == 0 else None
        return Balance(heights, np.zeros(len(_TILT)), floor, True)
    # Counts gain their mean by coming more often, and amounts by being larger.
    return Balance(heights, np.zeros(len(_TILT)), None if scale.step else floor_of(scale), False)


def _tilted(task: RegressionTask, level: Balance, curves: Curves, rows: Rows) -> Balance:
    """Amounts that rise or fall with the height, as far as fresh rows clearly ask for it."""
    means = _means(task, curves)
    gains = (_means(task, replace(level, amounts=level.amounts + 0.05)(curves)) - means) / 0.05
    if not (total := rows.weight @ gains) > 0:
        return level
    tilt = np.interp(curves.at(np.ones(1))[:, 0], level.heights, _TILT)
    center = rows.weight @ (gains * tilt) / total
    lever = rows.weight * (tilt - center)
    terms = lever * (rows.y - means)
    if terms.sum() ** 2 <= 2 * (terms @ terms):
        return level
    trust = 1 - 2 * (terms @ terms) / terms.sum() ** 2
    slope = np.clip(trust * terms.sum() / (lever @ (gains * tilt)), -0.25, 0.25)
    return replace(level, amounts=slope * (_TILT - center))
