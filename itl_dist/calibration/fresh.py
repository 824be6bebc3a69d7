"""Calibration of a fitted model on fresh rows, which also gives it conformal scores."""

from dataclasses import replace
from typing import cast

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import fit_steps
from itl_dist.data.columns import match_columns
from itl_dist.data.rows import Rows
from itl_dist.inference.conformal import FEWEST_ROWS, before_fresh_rows, conformal_scores
from itl_dist.inference.draw import as_evidence
from itl_dist.model.fitted import Conformal, Model
from itl_dist.model.steps.base import Groups
from itl_dist.model.steps.levels import Shift
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks.columns import exposure_name, signs_by_name
from itl_dist.model.tasks.regression import RegressionTask

CALIBRATION_ROWS = 100_000
"""More rows than this are sampled, which bounds both memory and the stored scores."""
MAX_GROUPS = 1000

_TOO_FEW = (
    "{count} rows are too few to adjust the answers, which needs {fewest}: predict stays as it was"
)
_UNBOUNDED = (
    "{count:,} of the {rows:,} targets lie where the model allows no value, so the widest "
    "intervals are unbounded"
)


def recalibrate(model: Model, rows: Rows, by: str | int | None = None) -> tuple[Model, Notices]:
    """The model, calibrated on rows in random order, and within each group of the column ``by``."""
    if by is not None and model.task.calibration is None:
        raise InputError(
            f"by: levels cannot be calibrated by group, since {model.task.description}"
        )
    rows, notices = as_evidence(rows, model.task, CALIBRATION_ROWS)
    field = None if by is None else _group_field(model, rows.X, str(by))
    if len(rows) < FEWEST_ROWS:
        notice = Notice.of("too_few_rows", _TOO_FEW, count=len(rows), fewest=FEWEST_ROWS)
        adjusted, notices = model, notices + Notices([notice])
    else:
        model = _allowing(model, rows.y)
        summary = model.summary | {"calibration_rows": len(rows)}
        adjusted = _adjusted(model, rows, field).with_summary(summary)
    # A censored row has no conformal score, since its true value may lie anywhere above it.
    if "distribution" not in model.task.answers or model.task.label_columns:
        return adjusted, notices
    fixed, groups = before_fresh_rows(model), adjusted.groups
    if (adjusted.curves.find(Shift) or fixed.curves.find(Shift)) and len(rows) >= 2 * FEWEST_ROWS:
        # Intervals about the old middle would span the whole shift, so half the rows move it.
        fixed, rows = _adjusted(model, rows[::2], None), rows[1::2]
    scores = conformal_scores(fixed, rows)
    order, beyond = np.argsort(scores), int(np.isinf(scores).sum())
    conformal = Conformal(fixed.steps, scores[order], groups(rows.X)[order] if groups else None)
    notice = Notice.of("impossible_targets", _UNBOUNDED, count=beyond, rows=len(rows))
    return replace(adjusted, conformal=conformal), notices + Notices([notice])


def _allowing(model: Model, y: Array) -> Model:
    """The model without a bound at zero that it only assumed, if these targets refute it."""
    task = model.task
    if (
        task.bounds is not None
        or task.scale.low != 0
        or task.scale.floor is not None
        or y.min() >= 0
    ):
        return model
    task = replace(cast(RegressionTask, task), scale=replace(task.scale, low=TargetScale.low))
    return replace(model, kernel=replace(model.kernel, task=task))


def _adjusted(model: Model, rows: Rows, group_field: int | None) -> Model:
    fresh = HeldOut.of(model.kernel, replace(rows, weight=rows.weight / rows.weight.mean()))
    calibrates = not any(step.freezes_earlier_steps for step in model.steps)
    return fit_steps(model, Evidence(fresh, None, model.steps, calibrates, group_field=group_field))


def _group_field(model: Model, X: Array, by: str) -> int:
    encoder, exposure = model.encoder, model.task.exposure_column
    try:
        [name] = match_columns(encoder.names, [by])
    except InputError as error:
        raise InputError(f"by must name one of the model's inputs: {error}") from None
    field = [field.column for field in encoder.fields].index(name)
    if encoder.column(name).kind == "timestamp":
        raise InputError(f"by: column {name!r} holds times, not groups")
    if exposure is not None and name == exposure_name(exposure, encoder.names):
        raise InputError(f"by: column {name!r} is the exposure, to which means are in proportion")
    if name in signs_by_name(model.task.monotonic_cst, encoder.names):
        raise InputError(
            f"by: column {name!r} is in monotonic_cst, and calibrating its values apart would "
            "break their order"
        )
    count = len(Groups.of(X, field).values)
    if count > MAX_GROUPS:
        raise InputError(f"by: column {name!r} has {count:,} groups; the limit is {MAX_GROUPS:,}")
    if count in (0, len(X)):
        raise InputError(f"by: no two rows share a value of column {name!r}, so it makes no groups")
    return field
