"""Cut a source into batches: the periods of its time column, or the rows that each run adds.

A batch is known by its position: the number of its period, or its number among the additions.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.keys import below, row_keys
from itl_dist.storage.registry.layout import Ledger
from itl_dist.training.job import Job
from itl_dist.training.sampling.periods import NO_TIME, Periods
from itl_dist.workflows.retrain.copies import Keyed, first_key, numbered
from itl_dist.workflows.retrain.row_masks import RowFlags

MAX_KEYS = 500_000
"""With no time column, a version remembers the batch of about this many rows at most."""
MAX_REFERENCES = 400
"""New batches are compared with this many sound ones at most: over a year of days."""
KEY_RECORD = np.dtype([("key", "<u8"), ("batch", "<u4")])

_FEWEST_SLICES = 12

Locate = Callable[[pa.Table, int], Array]
"""The position of each row's batch, from a block and the number of its first row."""


@dataclass(frozen=True)
class Batches:
    """The batches of a source, by position. ``repeated`` flags the later copies of equal rows.

    ``partial`` batches are periods that the source may hold only part of. ``slices`` stand in for
    earlier batches where there is no time column, and ``keys`` then holds `KEY_RECORD` entries.
    """

    locate: Locate
    rows: dict[float, int]
    digests: dict[float, int]
    repeated: RowFlags
    partial: frozenset[float] = frozenset()
    slices: tuple[float, ...] = ()
    keys: bytes = b""
    key_share: float = 1.0


def by_period(job: Job, periods: Periods, columns: list[str]) -> Batches:
    """One batch for each period, with a digest that ignores the order of its rows."""
    tallies = []

    def blocks() -> Iterator[Array]:
        tally_block = functools.partial(_tally, periods, columns)
        for keys, tally in job.executor.scan(job.source, columns, tally_block):
            tallies.append(tally)
            yield keys

    repeated = RowFlags(job.source.rows)
    for rows, _, later in _number_copies(blocks(), job.source.rows):
        repeated.put(rows, later)
    groups = pd.concat(tallies).groupby(level=0)
    total = groups[["rows", "digest"]].sum()
    # How far into each period its last row lies, from 0 to 1.
    elapsed = groups["elapsed"].max().drop(NO_TIME, errors="ignore")
    partial = set()
    if elapsed.max() > 0:  # Times fall within periods, so the source may start or end within one.
        partial.add(elapsed.index[0])
        if elapsed.iloc[-1] < elapsed.median() - 0.05:
            partial.add(elapsed.index[-1])
    counts, digests = total["rows"].to_dict(), total["digest"].to_dict()
    return Batches(
        functools.partial(_period, periods), counts, digests, repeated, frozenset(partial)
    )


def by_addition(
    job: Job, columns: list[str], ledger: Ledger | None, stored: bytes, apart: RowFlags | None
) -> Batches:
    """The batches of the ``stored`` keys, and one more for the rows that are not among them.

    With no ``ledger``, the rows that are flagged ``apart`` are batch 2, and the others batch 1.
    The rows of sound batches are cut into slices of consecutive rows, with negative positions,
    which show how much real batches vary.
    """
    share = min(ledger.key_share if ledger else 1.0, MAX_KEYS / job.source.rows)
    repeated, drawn = RowFlags(job.source.rows), []
    blocks = job.executor.scan(job.source, columns, functools.partial(_keys, columns))
    for rows, keys, later in _number_copies(blocks, job.source.rows):
        repeated.put(rows, later)
        drawn.append((rows[below(keys, share)], keys[below(keys, share)]))
    rows, keys = map(np.concatenate, zip(*drawn, strict=True))
    if ledger is not None:
        earlier = np.frombuffer(stored, KEY_RECORD)
        newest = max(batch.position for batch in ledger.batches) + 1
        batch = np.append(earlier["batch"], newest)[pd.Index(earlier["key"]).get_indexer(keys)]
        sound = np.isin(batch, [batch.position for batch in ledger.batches if not batch.fault])
    else:
        sound = ~apart.get(rows) if apart else np.ones(len(rows), bool)
        newest, batch = 2, np.where(sound, 1.0, 2.0)
    size = max(min(int((batch == newest).sum()), int(sound.sum()) // _FEWEST_SLICES), 1)
    from_end = (sound.sum() - np.cumsum(sound)) // size
    position = np.where(sound, -1.0 - np.minimum(from_end, MAX_REFERENCES), batch)
    starts = np.flatnonzero(np.diff(position, prepend=np.nan) != 0)
    counts = {
        float(number): round(count / share)
        for values in (batch, position[sound])
        for number, count in zip(*np.unique(values, return_counts=True), strict=True)
    }
    whole = min(int(sound.sum()) // size, MAX_REFERENCES)
    return Batches(
        functools.partial(_position_in_runs, rows[starts], position[starts]),
        counts,
        {number: 0 for number in counts if number > 0},
        repeated,
        slices=tuple(map(float, range(-whole, 0))),
        keys=np.rec.fromarrays([keys, batch], dtype=KEY_RECORD).tobytes(),
        key_share=share,
    )


def _number_copies(blocks: Iterator[Array], total: int) -> Iterator[tuple[Array, Array, Array]]:
    """For each block of keys: row numbers, keys that tell copies apart, and the later copies."""
    start = 0
    pairs: Iterator[Keyed] = ((keys.view(np.int64), keys) for keys in blocks)
    for plain, keys in numbered(pairs, total):
        yield start + np.arange(len(keys)), keys, keys != first_key(plain.view(np.uint64))
        start += len(keys)


def _keys(columns: list[str], table: pa.Table, start: int) -> Array:
    return row_keys(table, columns)


def _tally(
    periods: Periods, columns: list[str], table: pa.Table, start: int
) -> tuple[Array, pd.DataFrame]:
    keys, elapsed = row_keys(table, columns), periods.elapsed(table)
    # Only 30 bits of each key are summed, so that billions of rows cannot overflow a digest.
    frame = pd.DataFrame(
        {"rows": 1, "digest": (keys >> 34).astype(np.int64), "elapsed": elapsed % 1}
    )
    groups = frame.groupby(periods.locate(table))
    return keys, groups.agg({"rows": "sum", "digest": "sum", "elapsed": "max"})


def _period(periods: Periods, table: pa.Table, start: int) -> Array:
    return periods.locate(table)


def _position_in_runs(starts: Array, positions: Array, table: pa.Table, start: int) -> Array:
    """A row whose key is not kept goes with the last row before it whose key is."""
    run = np.searchsorted(starts, start + np.arange(len(table)), "right") - 1
    return np.asarray(positions[np.maximum(run, 0)])
