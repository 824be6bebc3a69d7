"""The last step of a fit: calibrate the solved model, score it, and apply its constraints."""

from dataclasses import dataclass, replace

from itl_dist.data.rows import Rows
from itl_dist.inference.calibration import caught_up, ordered_curves
from itl_dist.inference.knots import constrained
from itl_dist.inference.metrics import Totals
from itl_dist.inference.shapley import draw_background
from itl_dist.model.curves import Adjustment, Curves, adjust
from itl_dist.model.fitted import Model
from itl_dist.training.job import Job

CALIBRATION_ROWS = 2000
"""Fewer new rows than this would add more noise to the calibration than they would remove."""


@dataclass(frozen=True)
class HeldOut:
    """Rows, their curves from models that had not seen them, and the calibration of those."""

    rows: Rows
    curves: Curves
    calibration: tuple[Adjustment, ...]


def finish_cold(job: Job, model: Model, sample: Rows, held_out: HeldOut | None) -> Model:
    """The model, ready to answer. ``sample`` has training rows in random order."""
    return _complete(_calibrated_cold(job, model, held_out), sample)


def finish_warm(job: Job, model: Model, sample: Rows, previous: Model, new: Rows) -> Model:
    """`finish_cold` for a model that started from ``previous``, which never saw ``new``."""
    return _complete(_calibrated_warm(job, model, previous, new), sample)


def _complete(model: Model, sample: Rows) -> Model:
    return replace(constrained(model, sample), background=draw_background(sample))


def _calibrated_cold(job: Job, model: Model, held_out: HeldOut | None) -> Model:
    if held_out is None:
        return replace(model, summary=model.summary | {"held_out": None})
    rows, curves, calibration = held_out.rows, held_out.curves, held_out.calibration
    scores = Totals.of_curves(model, adjust(curves, calibration), rows).scores(model.task)
    if calibration and job.forecasts:
        calibration = caught_up(model, curves, rows)
    return replace(model, calibration=calibration, summary=model.summary | {"held_out": scores})


def _calibrated_warm(job: Job, model: Model, previous: Model, new: Rows) -> Model:
    """The model, calibrated by the earlier one's errors on the new rows, if those can serve."""
    settings, task = job.settings, model.task
    wanted = settings.time_column is not None and settings.validation_fraction != 0
    if not (wanted and settings.calibration and len(new) >= CALIBRATION_ROWS):
        return replace(model, summary=model.summary | {"held_out": None})
    curves = ordered_curves(previous, new.X)
    calibration = task.calibrate(curves, new.y, new.weight)
    scores = Totals.of_curves(previous, adjust(curves, calibration), new).scores(task)
    if calibration and job.forecasts:
        calibration = caught_up(model, curves, new)
    summary = model.summary | {"held_out": scores}
    return replace(model, calibration=calibration, group_maps=None, summary=summary)
