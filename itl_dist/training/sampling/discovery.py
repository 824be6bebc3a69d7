"""What the targets show of the columns, and no type says: codes, and patterns in time."""

from dataclasses import replace

from itl_dist._util.records import Array
from itl_dist.data.columns import Column, Encoder
from itl_dist.data.rows import Rows
from itl_dist.model.tasks.constraints import signs_by_field
from itl_dist.training.job import Job
from itl_dist.training.sampling.codes import are_codes, ranked_codes, whole_fields
from itl_dist.training.sampling.residuals import Residuals
from itl_dist.training.sampling.time_patterns import Timeline

_MOST_ROWS = 200_000
_MOST_TIMES = 16


def discover(job: Job, encoder: Encoder, rows: Rows, held_out: Array) -> Encoder:
    """The encoder with what the sample's rows bear out, of which some are ``held_out``."""
    time, columns = job.settings.time_column, list(encoder.columns)
    times = [k for k, own in enumerate(columns) if own.kind == "timestamp" or own.name == str(time)]
    times = [k for k in times if columns[k].kind != "category"][:_MOST_TIMES]
    ordered = {*signs_by_field(job.task.monotonic_cst, encoder), *encoder.main_fields[times]}
    numbers = {
        int(field): k
        for k, field in enumerate(encoder.main_fields)
        if columns[k].kind == "number" and field not in ordered
    }
    free = job.task.supervised and job.settings.kernel is None and held_out.any()
    candidates = whole_fields(rows.X, list(numbers)) if free else []
    if not times and not candidates:
        return encoder
    some = rows[:_MOST_ROWS]
    residuals = Residuals.of(some, encoder.fields_with_time(None if time is None else str(time)))
    for k in times:
        timeline = Timeline.of(some.X[:, encoder.main_fields[k]], residuals.values)
        columns[k] = _with_patterns(columns[k], timeline)
    for field in candidates:
        if are_codes(some.X, field, residuals, held_out[:_MOST_ROWS]):
            column, codes = columns[numbers[field]], ranked_codes(rows.X[:, field])
            columns[numbers[field]] = replace(column, codes=codes)
            job.monitor.notice(
                f"column {column.name!r} holds {len(codes):,} whole numbers that predict held-out "
                "rows better as codes, so they are learned as categories too"
            )
    return replace(encoder, columns=tuple(columns))


def _with_patterns(column: Column, timeline: Timeline) -> Column:
    if column.kind == "timestamp":
        column = replace(column, seasonal=timeline.has_season(), monthly=timeline.has_month_days())
    return replace(column, steady=timeline.has_steady_trend(column.seasonal))
