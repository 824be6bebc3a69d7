"""Check the data's columns against the current version's, and measure how they have moved."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import Kind, kind_of, sortable_times, texts
from itl_dist.data.privacy import COMMON_ROWS, blurred
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.model.fitted import Fitted
from itl_dist.training.job import Job
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.retrain.split import TRAINING_ROWS, Split

NOTABLE = 0.2
"""Drift from which a column is named in a notice."""

_SAMPLE_ROWS = 20_000
_FEWEST_NEW_ROWS = 300
_TOP_CATEGORIES = 20


def columns_of(model: Fitted) -> dict[str, Kind | None]:
    """The columns that a model learned from, and their kinds. A series column may have any."""
    kinds: dict[str, Kind | None] = {column.name: column.kind for column in model.training_columns}
    if isinstance(model, Forecaster):
        columns = model.columns
        kinds |= {column.name: column.kind for column in columns.known.columns}
        named = columns.clock.column, columns.censored, *(key.name for key in columns.series)
        kinds |= dict.fromkeys(filter(None, named))
    return kinds


def schema_faults(job: Job, current: Fitted) -> list[str]:
    """What keeps the current version from reading the job's rows."""
    kinds = columns_of(current)
    present = [name for name in kinds if name in job.source.columns]
    faults = [f"column {name!r} is gone" for name in kinds if name not in present]
    if present:
        schema = next(job.executor.scan(job.source, present, schema_of))
        for name in present:
            dtype = schema.field(name).type
            if pa.types.is_null(dtype):
                continue
            if kinds[name] not in (None, kind := kind_of(name, dtype)):
                faults.append(f"column {name!r} was a {kinds[name]} and is now a {kind}")
    return faults


def measure(split: Split, earlier: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, float]]:
    """Each column's profile, and its drift from the ``earlier`` one.

    A profile is the share of rows in each decile or common category, and the share missing.
    Drift is the share of rows that would have to change bins, from 0 to 1. It is measured on
    the new rows if there are enough, since years of old ones would hide it.
    """
    roles = split.job.roles
    names = [*roles.inputs, *roles.target_names]
    every = _sample(split, names, TRAINING_ROWS)
    enough = earlier and split.counts[NEW_ROWS] >= _FEWEST_NEW_ROWS
    recent = _sample(split, names, NEW_ROWS) if enough else every
    profile, drift = {}, {}
    for name in names:
        kind = kind_of(name, every[name].type)
        bins = _bins(every[name], kind)
        profile[name] = {"kind": kind, "bins": bins, "shares": _shares(every[name], kind, bins)}
        if (old := earlier.get(name)) and old["kind"] == kind:
            moved = np.subtract(_shares(recent[name], kind, old["bins"]), old["shares"])
            drift[name] = round(float(np.abs(moved).sum() / 2), 4)
    return profile, dict(sorted(drift.items(), key=lambda item: -item[1]))


def notable(drift: Mapping[str, float]) -> str:
    """The columns that have moved a lot, as text."""
    return ", ".join(
        f"{name} ({distance:.2f})" for name, distance in drift.items() if distance >= NOTABLE
    )


def schema_of(table: pa.Table, start: int) -> pa.Schema:
    """A block's schema, for an executor's scan."""
    return table.schema


def _sample(split: Split, names: list[str], mask: str) -> pa.Table:
    draw = functools.partial(_draw, mask, _SAMPLE_ROWS / split.counts[mask])
    return pa.concat_tables(split.job.executor.scan(split.job.source, [*names, mask], draw))


def _draw(mask: str, share: float, table: pa.Table, start: int) -> pa.Table:
    drawn = uniform(start + np.arange(len(table)), 0) < share
    return table.filter(drawn & table[mask].to_numpy())


def _bins(values: pa.ChunkedArray, kind: str) -> list[Any]:
    if kind == "category":
        counts = pc.value_counts(texts(values).drop_null())
        counts = counts.filter(pc.greater_equal(counts.field(1), COMMON_ROWS))
        top = np.argsort(-counts.field(1).to_numpy(), kind="stable")[:_TOP_CATEGORIES]
        return list(counts.field(0).take(top).to_pylist())
    found = sortable_times(values, "a column")
    if kind == "timestamp" or np.isnan(found).all():  # Later times are not drift.
        return []
    ordered = np.sort(found[~np.isnan(found)])
    return list(np.unique(blurred(np.quantile(ordered, np.arange(1, 10) / 10), ordered)).tolist())


def _shares(values: pa.ChunkedArray, kind: str, bins: list[Any]) -> list[float]:
    index: Array
    if kind == "category":
        text = texts(values)
        found = pc.index_in(text, pa.array(bins, pa.large_string())).fill_null(len(bins))
        index, missing = found.to_numpy(), text.is_null().to_numpy()
    else:
        plain = sortable_times(values, "a column")
        index, missing = np.searchsorted(bins, plain), np.isnan(plain)
    counts = np.bincount(np.where(missing, len(bins) + 1, index), minlength=len(bins) + 2)
    return list((counts / max(len(values), 1)).round(5).tolist())
