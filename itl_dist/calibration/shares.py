"""Calibration of the share of rows that each level set leaves out."""

import numpy as np
from scipy.special import expit, logit

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.levels import CALIBRATORS, Calibrator, trusted_positions
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.level_set import FAINT, ShareMap, log_density, turning_point

_MARGIN = 1e-9
"""Depths this close are tied."""


def fit_shares(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """Rank the held-out rows by depth. Tied rows stay inside up to their middle share."""
    depth, weight = log_density(curves), rows.weight
    count = weight.sum() ** 2 / (weight**2).sum()
    reach = np.log(count + 1)
    knots = weighted.quantile(depth, weight, expit(np.linspace(-reach, reach, 65)))
    knots = np.unique(np.maximum(knots, np.log(FAINT)))
    order = np.argsort(depth)
    mass = np.r_[0, np.cumsum(weight[order])] / weight.sum()
    ends = np.searchsorted(depth[order], [knots - _MARGIN, knots + _MARGIN])
    shares = (mass[ends].mean(axis=0) * count + 0.5) / (count + 1)
    return (ShareMap(knots, logit(shares)),)


def match_shares(task: Task, curves: Curves, rows: Rows) -> Array:
    """The turning point below which each level's share of the rows lies."""
    levels, weight = task.unwarp(curves.grid), rows.weight
    wanted = weighted.quantile(turning_point(curves), weight, levels)
    return trusted_positions(curves.grid, levels, wanted, weight)


CALIBRATORS["shares"] = Calibrator(fit_shares, match_shares)
