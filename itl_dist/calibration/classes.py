"""Calibration of the logits of many classes, and the scores of any classifier's sets."""

from typing import cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.levels import CALIBRATORS, Calibrator
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.data.columns import listing
from itl_dist.data.rows import Rows
from itl_dist.inference.classes import set_scores
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import CurveStep, Groups, Step
from itl_dist.model.steps.classes import GroupLogits, LogitMap, SetScores
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.labels import NEW_CLASS

_FACTOR_DEVIATION, _SHIFT_DEVIATION = 0.5, 0.25
"""Of the normal priors, which keep a class with few rows near what the fit made of it."""


def fit_logits(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """The most probable factor and shifts."""
    return (LogitMap(*_most_probable(curves.values, rows, (0.01, 10))),)


def match_logits(task: Task, curves: Curves, rows: Rows) -> Array:
    """The most probable shifts alone."""
    return _most_probable(curves.values, rows, (1, 1))[1]


def _most_probable(logits: Array, rows: Rows, factors: tuple[float, float]) -> tuple[float, Array]:
    counts = weighted.effective_counts(rows.weight)
    counts = counts * (rows.y != NEW_CLASS)
    true = np.arange(len(rows)), rows.y.astype(np.intp)
    start = np.r_[1.0, np.zeros(logits.shape[1])]
    precision = np.r_[_FACTOR_DEVIATION, np.full(logits.shape[1], _SHIFT_DEVIATION)] ** -2

    def loss(point: Array) -> tuple[float, Array]:
        logs, move = log_softmax(point[0] * logits + point[1:], axis=1), point - start
        slopes = np.exp(logs)
        slopes[true] -= 1
        gradient = np.r_[counts @ (slopes * logits).sum(axis=1), counts @ slopes] + precision * move
        return (precision @ move**2 / 2 - counts @ logs[true]) / len(rows), gradient / len(rows)

    bounds = [factors, *[(None, None)] * logits.shape[1]]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
    return float(best[0]), best[1:]


CALIBRATORS["classes"] = Calibrator(fit_logits, match_logits)


@held_out_fitter("class_groups")
def fit_class_groups(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """Shifts for each group. Rows of no group stay as they are."""
    if evidence.group_field is None:
        return ()
    rows, curves = held_out.rows, held_out.through(model.curves)
    groups = Groups.of(rows.X, evidence.group_field)
    numbers = groups(rows.X)
    members = (numbers == k for k in range(len(groups.values)))
    shifts = [match_logits(model.task, curves[chosen], rows[chosen]) for chosen in members]
    return (GroupLogits(np.vstack([*shifts, np.zeros(len(curves.grid))]), groups),)


@held_out_fitter("sets")
def fit_sets(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """The scores of the held-out rows. Unequal weights repeat each in proportion."""
    task, rows = cast(ManyClassTask, model.task), held_out.rows
    numbers = task.tree_targets(rows.y).astype(np.intp)
    if (numbers == NEW_CLASS).all():
        raise InputError(f"no row has one of the model's classes: {listing(task.spellings)}")
    logs = task.log_probabilities(held_out.through(model.curves, evidence.threads))
    scores = set_scores(logs, rows.X)[np.arange(len(rows)), numbers]
    scores[numbers == NEW_CLASS] = -np.inf
    order = np.argsort(scores)
    ends = np.cumsum(rows.weight[order])
    count = max(round(ends[-1] ** 2 / (rows.weight @ rows.weight)), 1)
    drawn = np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)
    return (SetScores(scores[order][drawn]),)
