"""What the targets show of the columns, and no type says: codes, and patterns in time."""

from dataclasses import replace

import numpy as np

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.rows import Rows
from itl_dist.model.tasks.columns import exposure_field, signs_by_field
from itl_dist.settings import kernel_names
from itl_dist.training.job import Job
from itl_dist.training.sampling.codes import are_codes, ranked_codes, whole_fields
from itl_dist.training.sampling.residuals import Residuals
from itl_dist.training.sampling.time_patterns import TimedResiduals

_MOST_ROWS = 200_000
_MOST_TIMES = 16
_CODES = (
    "column {column!r} holds {count:,} whole numbers that predict held-out rows better as codes, "
    "so they are learned as categories too"
)
_SERIES = (
    "rows that are close in {column!r} have similar targets, as a series in time has: to predict "
    "later times, set time_column={column!r}, or the intervals will be too narrow"
)


def discover(job: Job, encoder: Encoder, rows: Rows, held_out: Array) -> Encoder:
    """The encoder with what the sample's rows bear out, of which some may be ``held_out``."""
    time, columns = job.settings.time_column, list(encoder.columns)
    times = [
        k
        for k, column in enumerate(columns)
        if column.kind == "timestamp" or column.name == str(time)
    ]
    times = [k for k in times if columns[k].kind != "category"][:_MOST_TIMES]
    candidates = _possible_codes(job, encoder, rows, times)
    if not times and not candidates:
        return encoder
    some, held_out = rows[:_MOST_ROWS], held_out[:_MOST_ROWS]
    residuals = Residuals.of(some, encoder.fields_with_time(None if time is None else str(time)))
    for k in times:
        main = encoder.main_fields[k]
        columns[k] = _with_patterns(
            job, columns[k], TimedResiduals.of(some.X[:, main], residuals.values)
        )
        if time is None and len(times) == 1 and job.settings.group_column is None:
            _suggest_time_column(
                job, columns[k], some.X[:, main] + some.X[:, main - 2] / 24, residuals
            )
    # A recorded kernel's trend is in the steady columns alone, as it was in the first fit.
    found_again = job.settings.is_recorded and any(column.steady for column in columns)
    if _asks_for_trend(job) and not found_again:
        for k in times:
            columns[k] = replace(columns[k], steady=True)
    if not held_out.any():
        held_out = np.arange(len(some)) % 4 == 0
    for field, k in candidates.items():
        if are_codes(some.X, field, residuals, held_out):
            columns[k] = replace(columns[k], codes=(codes := ranked_codes(rows.X[:, field])))
            job.monitor.notice(Notice("codes", _CODES, columns[k].name, len(codes)))
    return replace(encoder, columns=tuple(columns))


def _possible_codes(job: Job, encoder: Encoder, rows: Rows, times: list[int]) -> dict[int, int]:
    """By field, the columns of whole numbers whose order the settings do not rely on."""
    if not job.task.supervised or not (job.settings.kernel_is_free or job.settings.is_recorded):
        return {}
    ordered = {*signs_by_field(job.task.monotonic_cst, encoder), *encoder.main_fields[times]}
    ordered.add(exposure_field(job.task.exposure_column, encoder, rows))
    numbers = {
        int(field): k
        for k, field in enumerate(encoder.main_fields)
        if encoder.columns[k].kind == "number" and field not in ordered
    }
    return {field: numbers[field] for field in whole_fields(rows.X, list(numbers))}


def _with_patterns(job: Job, column: Column, timed: TimedResiduals) -> Column:
    if column.kind == "timestamp":
        column = replace(column, seasonal=timed.has_season(), monthly=timed.has_month_days())
    free = _asks_for_trend(job) or (job.settings.kernel_is_free and job.task.supervised)
    return replace(column, steady=free and timed.has_steady_trend(column.seasonal))


def _asks_for_trend(job: Job) -> bool:
    return "trend" in kernel_names(job.settings.kernel or "")


def _suggest_time_column(job: Job, column: Column, times: Array, residuals: Residuals) -> None:
    if TimedResiduals.of(times, residuals.values).is_series():
        job.monitor.notice(Notice("time_series", _SERIES, column.name))
