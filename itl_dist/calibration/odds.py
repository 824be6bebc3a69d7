"""Calibration of a classifier's log-odds."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.levels import CALIBRATORS, Calibrator
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.cost import LARGEST_ODDS, OddsMap, log_odds


def fit_odds(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """Logistic regression on the log-odds, weakly regularised towards no change."""
    odds, y, share = log_odds(curves), rows.y, rows.weight / rows.weight.sum()
    prior = share @ share

    def loss(point: Array) -> tuple[float, Array]:
        margin, move = y * (point[0] * odds + point[1]), point - [1, 0]
        derivative = -share * y * expit(-margin)
        value = share @ np.logaddexp(0, -margin) + prior * (move @ move) / 2
        return value, np.array([derivative @ odds, derivative.sum()]) + prior * move

    best = minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, 10), (None, None)]).x
    return (OddsMap(float(best[0]), float(best[1])),)


def match_odds(task: Task, curves: Curves, rows: Rows) -> Array:
    """The most probable shift of the log-odds, under a normal prior of deviation 1/2."""
    odds, y, weight = log_odds(curves), rows.y, rows.weight
    counts = weighted.effective_counts(weight)

    def loss(shift: float) -> float:
        return float(counts @ np.logaddexp(0, -y * (odds + shift)) + 2 * shift**2)

    return np.asarray(curves.grid + minimize_scalar(loss, bounds=(-LARGEST_ODDS, LARGEST_ODDS)).x)


CALIBRATORS["odds"] = Calibrator(fit_odds, match_odds)
