"""The last step of a fit: calibrate the solved model, score it, and apply its constraints."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.inference.balance import balanced
from itl_dist.inference.calibration import caught_up, ordered_curves, refined
from itl_dist.inference.knots import constrained
from itl_dist.inference.metrics import Totals
from itl_dist.inference.rates import Risks, exposure_field, with_exposure
from itl_dist.inference.shapley import draw_background
from itl_dist.model.curves import Adjustment, Curves, adjust
from itl_dist.model.exposure import Exposure
from itl_dist.model.fitted import Model, chunks
from itl_dist.model.refinements import Balance
from itl_dist.training.job import Job

CALIBRATION_ROWS = 2000
"""Fewer new rows than this would add more noise to the calibration than they would remove."""
_FEWEST_HALF_ROWS = 5
_SHARES = "coverage", "coverage_error", "balance", "balance_error"


@dataclass(frozen=True)
class HeldOut:
    """Rows, their curves from models that had not seen them, and the calibration of those."""

    rows: Rows
    curves: Curves
    calibration: tuple[Adjustment, ...]


def finish_cold(job: Job, model: Model, sample: Rows, held_out: HeldOut | None) -> Model:
    """The model, ready to answer. ``sample`` has training rows in random order."""
    scores = _scores(job, model, held_out) if held_out else None
    return _complete(job, model, sample, held_out, scores)


def finish_warm(job: Job, model: Model, sample: Rows, previous: Model, new: Rows) -> Model:
    """`finish_cold` for a model that started from ``previous``, which never saw ``new``.

    It is calibrated by the earlier model's errors on the new rows, if those can serve.
    """
    settings = job.settings
    wanted = settings.time_column is not None and settings.validation_fraction != 0
    if not (wanted and settings.calibration and len(new) >= CALIBRATION_ROWS):
        return _complete(job, model, sample, None, None)
    curves = ordered_curves(previous, new.X)
    held_out = HeldOut(new, curves, model.task.calibrate(curves, new.y, new.weight))
    scores = _scores(job, previous, held_out)
    return _complete(job, replace(model, group_maps=None), sample, held_out, scores)


def _complete(
    job: Job, model: Model, sample: Rows, held_out: HeldOut | None, scores: dict[str, Any] | None
) -> Model:
    fresh = None
    if held_out is not None:
        rows, curves, calibration = held_out.rows, held_out.curves, held_out.calibration
        if calibration and job.forecasts:
            curves = caught_up(model, curves, rows)
            calibration = model.task.calibrate(curves, rows.y, rows.weight)
        model = refined(replace(model, calibration=calibration), curves, rows, sample)
        fresh = curves, rows
    # A model that is calibrated for the newest rows, or by group, owes no total to the rest.
    totals = job.settings.time_column is None
    if (field := exposure_field(model.task, model.encoder, sample)) is not None:
        model, unseen = with_exposure(constrained(model, sample), field, sample, fresh)
        scores = _exposure_scores(model, unseen) if unseen else None
    elif totals and model.group_maps is None and model.calibration:
        steps = tuple(step for step in model.calibration if not isinstance(step, Balance))
        model = balanced(constrained(replace(model, calibration=steps), sample), sample, fresh)
    else:
        model = constrained(model, sample)
    summary = model.summary | {"held_out": scores}
    return replace(model, background=draw_background(sample), summary=summary)


def _scores(job: Job, model: Model, held_out: HeldOut) -> dict[str, Any]:
    """Scores of each half of the rows under a calibration on the other half.

    Coverage is that of the second half alone. What one half covers too much the other covers too
    little, so that the two together would meet every level whatever happened.
    """
    task, rows, curves = model.task, held_out.rows, held_out.curves
    if not held_out.calibration or len(rows) < 2 * _FEWEST_HALF_ROWS:
        return Totals.of_curves(model, curves, rows).scores(task)

    def totals(seen: Array, new: Array) -> Totals:
        calibration = task.calibrate(curves[seen], rows.y[seen], rows.weight[seen])
        return Totals.of_curves(model, adjust(curves[new], calibration), rows[new])

    first, second = _halves(job, model, rows)
    later = totals(first, second)
    shares = {name: score for name, score in later.scores(task).items() if name in _SHARES}
    return (later + totals(second, first)).scores(task) | shares


def _exposure_scores(model: Model, unseen: Risks) -> dict[str, Any]:
    """The held-out rows set a few slopes here, and no level, so all can be scored."""
    exposure, rows = cast(Exposure, model.exposure), unseen.rows
    means, sizes = exposure.means(rows.X, unseen.of_mean), exposure.sizes(unseen.of_size)
    totals = Totals()
    for part, *terms in zip(*map(chunks, (rows, means, sizes)), strict=True):
        totals += Totals.of_curves(model, exposure.curves(*terms), part)
    return totals.scores(model.task)


def _halves(job: Job, model: Model, rows: Rows) -> list[Array]:
    """The numbers of the older rows and of the newer ones, or with no time of any two halves."""
    order = np.arange(len(rows))
    for k, field in enumerate(model.encoder.fields):
        if field.column == str(job.settings.time_column) and not field.period:
            order = np.argsort(rows.X[:, k], kind="stable")
            break
    return [np.sort(half) for half in np.array_split(order, 2)]
