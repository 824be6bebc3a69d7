"""Calibration of a censored target's levels, by the likelihood of what is known of each row."""

from typing import cast

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.levels import CALIBRATORS, Calibrator
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep
from itl_dist.model.steps.levels import LevelMap
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.censored import LEAST_CHANCE, CensoredTask

_PRECISIONS = np.array([0.2, 0.4]) ** -2
"""Of the normal priors on the factor and on the shift."""


def match_censored(task: Task, curves: Curves, rows: Rows) -> Array:
    """The positions at which Φ(factor · z + shift) is each level, for the most probable pair."""
    ends = np.array(cast(CensoredTask, task).known_range(curves, rows.y))
    counts = weighted.effective_counts(rows.weight)

    def loss(point: Array) -> tuple[float, Array]:
        z, move = point[0] * ends + point[1], point - [1, 0]
        chances = ndtr(z[1]) - ndtr(z[0]) + LEAST_CHANCE
        slopes = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * [[1], [-1]] * (counts / chances)
        gradient = np.array([(slopes * ends).sum(), slopes.sum()]) + _PRECISIONS * move
        value = _PRECISIONS @ move**2 / 2 - counts @ np.log(chances)
        return value / len(rows), gradient / len(rows)

    factor, shift = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.4, 4), (None, None)]).x
    return np.asarray((curves.grid - shift) / factor)


def fit_censored(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """One map of the levels."""
    return (LevelMap(match_censored(task, curves, rows)),)


CALIBRATORS["censored"] = Calibrator(fit_censored, match_censored)
