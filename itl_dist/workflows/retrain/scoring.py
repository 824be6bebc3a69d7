"""The ``score`` section: predictions of the current version, with its number and the time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import refuse_credentials
from itl_dist._util.progress import Monitor
from itl_dist.data.writers.tables import SUFFIXES, check_output, write_tables
from itl_dist.executors.base import Executor
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.tables import Request, forecast_table, orders_table, totals_table
from itl_dist.inference.schema import Schema
from itl_dist.model.fitted import Fitted
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.forecast import read_future, read_plan, within_horizon
from itl_dist.workflows.outputs import Predictions
from itl_dist.workflows.retrain.stages import Quiet
from itl_dist.workflows.score import answer_rows

VERSION, SCORED_AT = "model_version", "scored_at"
FIRST, LAST = "forecast_from", "forecast_to"


def check_scoring(config: Config) -> None:
    """Refuse, before any fit, a ``score`` section that could not be written."""
    assert config.score is not None
    inputs = list(filter(None, [config.score.source, config.score.plan]))
    inputs = [*map(refuse_credentials, inputs), *filter(None, [config.data.source])]
    for out in config.score.outputs:
        check_output(_destination(out, 0, datetime.now(UTC)), inputs)
    if clash := {VERSION, SCORED_AT} & set(_kept(config)):
        raise InputError(f"score.keep: the output already has a column {clash.pop()!r}")


def score_current(
    config: Config, registry: Registry, monitor: Monitor, executor: Executor | None = None
) -> str:
    """Write the predictions, whole or not at all, and say where they are."""
    section, number = config.score, registry.index().current
    assert section is not None
    assert number is not None
    monitor.stage(f"Scoring with version {number}")
    model, now, written = registry.model(number), datetime.now(UTC), []
    levels = section.levels or model.task.score_levels.tolist()
    stamps = {VERSION: pa.scalar(number), SCORED_AT: pa.scalar(now, pa.timestamp("us", "UTC"))}
    if isinstance(model, Forecaster):
        outputs = _forecasts(config, model, monitor, levels)
    else:
        outputs = iter([(section.out, _predictions(config, model, monitor, levels, executor))])
    for place, tables in outputs:
        written.append(_destination(place, number, now))
        write_tables((_stamped(table, stamps) for table in tables), written[-1])
    return ", ".join(written)


def _predictions(
    config: Config, model: Fitted, monitor: Monitor, levels: list[float], executor: Executor | None
) -> Iterator[pa.Table]:
    if config.score is None or config.score.source is None:
        raise InputError("score.source: the current version is no forecaster, so it needs rows")
    schema, keep = Schema.of(model), _kept(config)
    if schema.time_column in schema.inputs:
        keep = list(dict.fromkeys([str(schema.time_column), *keep]))
    # Inputs are kept as the model reads them, so that a date is a date however it was written.
    as_written = [name for name in keep if name not in schema.inputs]
    with (
        config.data_at(config.score.source).open(monitor, model, as_written) as source,
        nullcontext(executor) if executor else config.open_executor() as running,
    ):
        further: Any = dict.fromkeys(model.task.written_answers, True)
        yield from answer_rows(
            model, source, running, monitor, Predictions(levels, **further), keep
        )


def _forecasts(
    config: Config, model: Forecaster, monitor: Monitor, levels: list[float]
) -> Iterator[tuple[str, Iterable[pa.Table]]]:
    """Each place with its table. Totals and orders also say which periods were forecast."""
    section = config.score
    assert section is not None
    data, keep = config.data_at(section.source) if section.source else None, _kept(config)
    future = within_horizon(
        model, read_future(model, data, monitor, section.total_by, keep), monitor
    )
    future, request = model.with_fixed_columns(future, keep), Request(levels, mean=True)
    yield section.out, [forecast_table(model, future, monitor, request, keep)]
    periods, clock, quiet = model.periods(future), model.columns.clock, Quiet(monitor)
    if section.totals is not None:
        span = {
            FIRST: pa.scalar(clock.name(periods.min())),
            LAST: pa.scalar(clock.name(periods.max())),
        }
        yield (
            section.totals,
            [_stamped(totals_table(model, future, quiet, request, section.total_by), span)],
        )
    if section.plan is not None and section.orders is not None:
        plan, rows = (
            read_plan(model, config.data_at(section.plan), monitor),
            future if model.columns.varying else None,
        )
        orders = orders_table(model, plan, rows, monitor, request, strict=False)
        yield (
            section.orders,
            [_stamped(orders, {FIRST: pa.scalar(clock.name(model.history.origin + 1))})],
        )


def _stamped(table: pa.Table, stamps: Mapping[str, pa.Scalar]) -> pa.Table:
    table = table.drop_columns([name for name in stamps if name in table.column_names])
    for name, value in stamps.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _kept(config: Config) -> list[str]:
    """The columns that the section names, and those that the monitor will need."""
    watched = [*config.monitor.keys, *config.monitor.segments] if config.monitor else []
    return list(dict.fromkeys([*(config.score.keep if config.score else []), *watched]))


def _destination(out: str, number: int, now: datetime) -> str:
    if out.lower().endswith(SUFFIXES):
        return out
    return f"{out.rstrip('/')}/{now:%Y%m%dT%H%M%S.%f}Z-v{number}.parquet"
