"""A bounded sample of each batch, and the figures by which batches are compared."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, numbers
from itl_dist.data.keys import MISSING, value_bits
from itl_dist.storage.registry.layout import Figures
from itl_dist.training.job import Job
from itl_dist.workflows.retrain.data_checks.batches import Batches, Locate
from itl_dist.workflows.retrain.row_masks import MaskedSource

_REPEATED, _POSITION = "__repeated_row__", "__batch__"
_BATCH_ROWS, _TABLE_ROWS, _CELLS = 2000, 20_000, 10_000_000


def draw(
    job: Job, batches: Batches, columns: list[str], positions: Iterable[float]
) -> tuple[pa.Table, Array, pa.Table]:
    """A sample of these batches with its rows' ascending positions, and one of the whole source."""
    sizes = pd.Series({position: batches.rows[position] for position in positions}, dtype=float)
    most = np.clip(_CELLS / (len(columns) * max(len(sizes), 1)), 50, _BATCH_ROWS)
    overall = min(_TABLE_ROWS, _CELLS / len(columns)) / job.source.rows
    source = MaskedSource(job.source, {_REPEATED: batches.repeated}, job.source.fingerprint)
    draw_block = functools.partial(_draw, batches.locate, most / sizes, overall)
    blocks = job.executor.scan(source, [*columns, _REPEATED], draw_block)
    drawn, whole = (pa.concat_tables(parts) for parts in zip(*blocks, strict=True))
    drawn = drawn.sort_by(_POSITION)
    return drawn, drawn[_POSITION].to_numpy(), whole


def measure(sample: pa.Table, rows: int, job: Job) -> Figures:
    """The figures of a batch of ``rows`` rows."""
    columns, target = job.roles.columns, job.roles.target
    missing, commonest, sizes = {}, {}, {}
    for name in columns:
        bits = value_bits(sample[name], name)
        present = bits[bits != MISSING]
        missing[name] = 1 - len(present) / len(bits)
        if len(present):
            commonest[name] = np.unique(present, return_counts=True)[1].max() / len(present)
        if len(present) > 1 and job.settings.time_column is None and name != target:
            # A slice may span two days, and a night only one. So a date is never held to vary,
            # and nor is an input that comes in long runs, such as the day's weather.
            dated = kind_of(name, sample[name].type) == "timestamp"
            commonest[name] = max(commonest[name], (present[1:] == present[:-1]).mean(), dated)
        if name != target and kind_of(name, sample[name].type) == "number":
            magnitudes = np.abs(numbers(sample[name], f"column {name!r}"))
            if (magnitudes > 0).any():
                sizes[name] = np.median(magnitudes[magnitudes > 0])
    of_target: dict[str, Any] = {}
    if target in commonest and kind_of(target, sample[target].type) == "number":
        y = numbers(sample[target], f"the target {target!r}")
        signed = int(np.count_nonzero(np.abs(y) > 0))
        of_target = {"level": np.nanmean(np.abs(y)), "negative": (y < 0).sum() / max(signed, 1)}
    repeated = sample[_REPEATED].to_numpy().mean()
    return Figures(
        rows=rows,
        sampled=len(sample),
        repeated=repeated,
        missing=missing,
        commonest=commonest,
        sizes=sizes,
        **of_target,
    )


def _draw(
    locate: Locate, shares: pd.Series, overall: float, table: pa.Table, start: int
) -> tuple[pa.Table, pa.Table]:
    positions, chance = locate(table, start), uniform(start + np.arange(len(table)), 0)
    drawn = chance < shares.reindex(positions, fill_value=0.0).to_numpy()
    located = table.append_column(_POSITION, pa.array(positions))
    return located.filter(drawn), table.filter(chance < overall)
