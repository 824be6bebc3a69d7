"""The ``score`` section: predictions of the current version, with its number and the time."""

from contextlib import nullcontext
from datetime import UTC, datetime

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import refuse_credentials
from itl_dist._util.progress import Monitor
from itl_dist.data.writers.tables import SUFFIXES, check_output, write_tables
from itl_dist.executors.base import Executor
from itl_dist.inference.schema import Schema
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.score import predict

VERSION, SCORED_AT = "model_version", "scored_at"


def check_scoring(config: Config) -> None:
    """Refuse, before any fit, a ``score`` section that could not be written."""
    assert config.score is not None
    inputs = [refuse_credentials(config.score.source), config.data.source]
    check_output(_destination(config.score.out, 0, datetime.now(UTC)), list(filter(None, inputs)))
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
    model, now = registry.model(number), datetime.now(UTC)
    schema, out = Schema.of(model), _destination(section.out, number, now)
    keep = _kept(config)
    if schema.time_column in schema.inputs:
        keep = list(dict.fromkeys([str(schema.time_column), *keep]))
    # Inputs are kept as the model reads them, so that a date is a date however it was written.
    as_written = [name for name in keep if name not in schema.inputs]
    data = config.data_at(section.source)
    levels = section.levels or model.task.score_levels.tolist()
    stamps = {VERSION: pa.scalar(number), SCORED_AT: pa.scalar(now, pa.timestamp("us", "UTC"))}

    def stamped(table: pa.Table) -> pa.Table:
        for name, value in stamps.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table

    with (
        data.open(monitor, model, as_written) as source,
        nullcontext(executor) if executor else config.open_executor() as running,
    ):
        write_tables(map(stamped, predict(model, source, running, monitor, levels, keep)), out)
    return out


def _kept(config: Config) -> list[str]:
    """The columns that the section names, and those that the monitor will need."""
    watched = [*config.monitor.keys, *config.monitor.segments] if config.monitor else []
    return list(dict.fromkeys([*(config.score.keep if config.score else []), *watched]))


def _destination(out: str, number: int, now: datetime) -> str:
    if out.lower().endswith(SUFFIXES):
        return out
    return f"{out.rstrip('/')}/{now:%Y%m%dT%H%M%S.%f}Z-v{number}.parquet"
