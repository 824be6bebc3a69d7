"""The columns of a long table, from the user's settings and a look at its rows."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist.data.columns import MAX_CODES, match_columns, texts
from itl_dist.data.counts import Counts, Tally, count_categories
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.rows import Roles
from itl_dist.forecasting.columns import SeriesSettings, TableColumns
from itl_dist.forecasting.fitting.clocks import clock_notices, find_clock
from itl_dist.forecasting.reading.reader import without_placeholders
from itl_dist.model.tasks import Task
from itl_dist.training.job import Job
from itl_dist.training.sampling.survey import Survey
from itl_dist.training.sampling.wild_values import screened, with_extents


def learn_columns(job: Job, series_settings: SeriesSettings, found: Survey) -> TableColumns:
    """Every input that the settings give no other part is known in advance."""
    inputs = job.roles.inputs
    [time] = _named("time_column", inputs, [str(job.settings.time_column)])
    series = _named("series_columns", inputs, series_settings.series)
    past = _named("past_columns", inputs, series_settings.past)
    if job.roles.other_targets:
        raise InputError("a forecaster has one target: stack several as series of one column")
    censored = _named("censored_column", inputs, list(filter(None, [series_settings.censored])))
    named, frequency = [time, *series, *past, *censored], series_settings.frequency
    if twice := [name for name, count in Counter(named).items() if count > 1]:
        raise InputError(
            f"column {twice[0]!r} is named twice in time_column, series_columns, past_columns and "
            "censored_column"
        )
    if frequency is not None:  # Its rows may have millions of times, and the clock needs none.
        clock = find_clock(time, without_placeholders(found.sample, time).drop_null(), frequency)
    look = functools.partial(_look, job.roles, job.task, time, series)
    times, counts = [], {name: Tally() for name in series}
    for distinct, block_counts in job.executor.scan(job.source, job.roles.columns, look):
        times += [distinct] if frequency is None else []
        for name in series:
            if name not in block_counts:
                raise InputError(f"series column {name!r} has over {MAX_CODES:,} values")
            counts[name].add(block_counts[name])
    if frequency is None:
        clock = find_clock(time, pa.chunked_array([pc.unique(pa.chunked_array(times))]))
    job.monitor.notice_all(clock_notices(clock, frequency))
    return TableColumns(
        clock,
        tuple(Column.of_categories(name, counts[name].sum()) for name in series),
        tuple(_key_type(found.sample[name].type) for name in series),
        _encoder(job, found, [name for name in inputs if name not in named]),
        _encoder(job, found, past),
        censored=next(iter(censored), None),
        margins=None if frequency is None else (math.inf, math.inf),
        missing_periods=series_settings.missing_periods,
    )


def _named(setting: str, inputs: Sequence[str], names: Sequence[str]) -> list[str]:
    try:
        return match_columns(inputs, names)
    except InputError as error:
        raise InputError(f"{setting}: {error}") from None


def _encoder(job: Job, found: Survey, names: Sequence[str]) -> Encoder:
    encoder = Encoder.learn(found.sample, names, found.categories)
    if names:
        X = encoder.encode(found.sample)[0]
        encoder = with_extents(job, found, encoder, X)
        screened(job, found, encoder, X)
    return encoder


def _key_type(dtype: pa.DataType) -> str:
    dtype = getattr(dtype, "value_type", dtype)
    plain = pa.types.is_integer(dtype) or pa.types.is_floating(dtype) or pa.types.is_boolean(dtype)
    return str(dtype) if plain else "string"


def _look(
    roles: Roles, task: Task, time: str, series: Sequence[str], table: pa.Table, start: int
) -> tuple[pa.Array, dict[str, Counts]]:
    table = table.filter(roles.weights(table, task)[0] > 0)
    keys = pa.table({name: texts(table[name]) for name in series})
    return pc.unique(without_placeholders(table, time)).drop_null(), count_categories(keys, series)
