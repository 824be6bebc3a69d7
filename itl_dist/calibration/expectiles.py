"""Calibration of expectile curves."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from itl_dist._util.records import Array
from itl_dist.calibration.levels import CALIBRATORS, Calibrator, largest_stretch, trusted_positions
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep
from itl_dist.model.steps.levels import Stretch
from itl_dist.model.tasks import Task

_ROWS = 10_000


def fit_expectiles(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """Stretch the curves about the mean, as far as lowers the held-out loss."""
    curves, y, weight = curves[:_ROWS], rows.y[:_ROWS], rows.weight[:_ROWS]
    levels, z = task.score_levels, task.warp(task.score_levels)
    mean = curves.at(np.zeros(1))
    residual, share = task.encode(y)[0][:, None] - mean, weight[:, None] / weight.sum()
    unit = float(np.sqrt((share * residual**2).sum())) or 1.0
    residual, reach = residual / unit, (curves.at(z) - mean) / unit

    def loss(point: Array) -> tuple[float, Array]:
        miss = residual - point[0] * reach - point[1] * z
        derivative = share * np.abs(levels - (miss < 0)) * miss
        return (derivative * miss).sum(), -2 * np.array(
            [(derivative * reach).sum(), (derivative @ z).sum()]
        )

    bounds = [(0, largest_stretch(task)), (0, 10)]
    best = minimize(loss, [1.0, 0.0], jac=True, bounds=bounds, options={"maxfun": 12}).x
    return (Stretch(float(best[0]), float(best[1] * unit)),)


def match_expectiles(task: Task, curves: Curves, rows: Rows) -> Array:
    """Level θ goes where a share θ of the absolute error lies below the curves."""
    curves, y, weight = curves[:_ROWS], rows.y[:_ROWS], rows.weight[:_ROWS]
    z = np.sinh(np.linspace(-4, 4, 161))
    residual = task.encode(y)[0][:, None] - curves.at(z)
    below, distance = weight @ np.maximum(-residual, 0), weight @ np.abs(residual)
    balance = np.divide(below, distance, out=ndtr(z), where=distance > 0)
    levels = ndtr(curves.grid)
    return trusted_positions(curves.grid, levels, np.interp(levels, balance, z), weight)


CALIBRATORS["expectiles"] = Calibrator(fit_expectiles, match_expectiles)
