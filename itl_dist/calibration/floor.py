"""The chance of a target above a floor that holds most targets, as zero does most claims."""

import numpy as np
from scipy.optimize import LinearConstraint, minimize
from scipy.special import log_ndtr

from itl_dist._util.records import Array
from itl_dist.calibration.evidence import HeldOut
from itl_dist.model.fitted import Model
from itl_dist.model.steps.shapes import FloorShift

_SHIFT_DEVIATION = 0.3
"""The prior on a shift along z."""
_LEAST_EVIDENCE = 3.0
"""The gain in log-likelihood that three shifts need. Chance gives half of it."""


def fit_floor(model: Model, held_out: HeldOut) -> tuple[FloorShift, ...]:
    """Shifts that set that chance, by probit regression.

    The pinball loss hardly feels the chance where it is small, but the mean is in proportion.
    """
    scale, rows = model.task.scale, held_out.rows
    floor, sign = scale.floor, np.where(rows.y > scale.low, -1.0, 1.0)
    if floor is None or sign.mean() < 0:
        return ()
    curves = held_out.through(model.curves)
    exits, weight = curves.floor_exit(floor), rows.weight / rows.weight.mean()
    knots = np.unique(np.quantile(exits, [0.02, 0.5, 0.98]))
    hats = np.array([np.interp(exits, knots, unit) for unit in np.eye(len(knots))])

    def loss(shifts: Array) -> tuple[float, Array]:
        margin = sign * (exits + shifts @ hats)
        likelihood, prior = log_ndtr(margin), shifts / _SHIFT_DEVIATION**2
        slope = sign * np.exp(-(margin**2) / 2 - likelihood) / np.sqrt(2 * np.pi)
        return prior @ shifts / 2 - weight @ likelihood, prior - hats @ (weight * slope)

    # Higher curves leave the floor sooner, so shifts that rise with the exit keep curves in order.
    rising = LinearConstraint(np.diff(np.eye(len(knots)), axis=0), 0)
    if model.task.constrained and len(knots) > 1:
        best = minimize(loss, np.zeros(len(knots)), jac=True, constraints=rising)
        best.x = np.maximum.accumulate(best.x)
    else:
        best = minimize(loss, np.zeros(len(knots)), jac=True, method="L-BFGS-B")
    gain = loss(np.zeros(len(knots)))[0] - best.fun
    return (FloorShift(floor, knots, best.x),) if gain > _LEAST_EVIDENCE else ()
