"""The first stage of a constrained model, from which on its curves are in order at every level."""

import numpy as np

from itl_dist._util.errors import ItlError
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence
from itl_dist.calibration.stages import fitter
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Promise, Step
from itl_dist.model.steps.parallel_tails import ParallelTails
from itl_dist.model.tasks.columns import signs_by_field

_CHECKED_ROWS = 64


@fitter("constraints")
def fit_constraints(model: Model, evidence: Evidence) -> tuple[Step, ...]:
    """`ParallelTails`, or if the model was fitted before, all steps that gave it its order."""
    for k, step in enumerate(evidence.previous):
        if Promise.INPUT_ORDER in step.ensures:
            return evidence.previous[: k + 1]
    if not model.task.constrained:
        return ()
    _check_order(model, evidence.some_inputs[:_CHECKED_ROWS])
    return (ParallelTails.like("constraints", model.curves(evidence.some_inputs)),)


def _check_order(model: Model, X: Array) -> None:
    """Refuse a kernel with a part that reads a constrained column and ignores its sign."""
    before = model.curves(X).values
    for field, sign in signs_by_field(model.task.monotonic_cst, model.encoder).items():
        moved = X.copy()
        moved[:, field] = np.roll(X[:, field], 1)
        direction = np.sign(sign * (moved[:, field] - X[:, field]))[:, None]
        if (direction * (model.curves(moved).values - before) < 0).any():
            name = model.encoder.fields[field].column
            raise ItlError(f"monotonic_cst: a part of the kernel cannot keep order in {name!r}")
