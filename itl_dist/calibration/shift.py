"""The stage that follows fresh rows whose targets have moved since the fit."""

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.levels import level_steps
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Promise, Step, adjust
from itl_dist.model.steps.levels import Shift

_ROWS = 10_000
_ERRORS = 3.0
"""The standard errors by which a shift must lower the loss."""


@held_out_fitter("shift")
def fit_shift(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """An offset, or a line in the old middle, if it clearly adds to what the levels can do."""
    if evidence.sample is not None:
        return ()
    task, rows = model.task, held_out.rows[:_ROWS]
    curves = held_out[:_ROWS].through(model.curves)
    middle = curves.at(np.zeros(1))[:, 0]
    residuals = task.encode(rows.y)[0] - middle
    mean, root = float(np.average(residuals, weights=rows.weight)), np.sqrt(rows.weight)
    median = float(weighted.quantile(residuals, rows.weight, 0.5))
    line = np.linalg.lstsq(np.c_[root, root * middle], root * residuals)[0]

    def losses(*shift: Shift) -> Array:
        moved = adjust(curves, shift)
        return task.criterion(adjust(moved, level_steps(task, moved, rows)), rows.y)

    offsets = {shift: losses(shift) for shift in (Shift(mean, 0.0), Shift(median, 0.0))}
    offset = min(offsets, key=lambda it: rows.weight @ offsets[it])
    sloped = Shift(float(line[0]), float(line[1]))
    if Promise.INPUT_ORDER not in sloped.keeps and task.constrained:
        sloped = Shift(sloped.offset, max(sloped.slope, -1.0), pointwise=True)
    best, least = tuple[Step, ...](), losses()
    for shift, found in ((offset, offsets[offset]), (sloped, losses(sloped))):
        if weighted.clear_gain(least, found, rows.weight, _ERRORS):
            best, least = (shift,), found
    return best
