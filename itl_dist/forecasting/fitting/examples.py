"""Training rows for a forecaster: each is a period of a series, as seen from an earlier origin."""

import functools
import gzip
import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.forecasting.columns import TableColumns
from itl_dist.forecasting.features.around_local import ERROR, AroundLocal
from itl_dist.forecasting.features.base import BASE, SCALE, Queries
from itl_dist.forecasting.features.nearby import queries_within
from itl_dist.forecasting.features.scaling import scaled
from itl_dist.forecasting.fitting.selection import Selection
from itl_dist.forecasting.panel import Panel

TARGET, WEIGHT, PERIOD = "target", "weight", "period"
_LEAST_ERROR = 0.1
"""A count that hardly ever changes gets no more weight than one that errs by this much."""
_PIECE_ROWS = 2**15


@dataclass(frozen=True)
class Examples:
    """A `Source` in the order of the series. A reader takes only their part of the panel with it.

    The series of ``panel`` come after ``before`` others, and their examples start at ``starts``.
    """

    table_columns: TableColumns
    features: AroundLocal
    panel: Panel
    peers: Panel
    selection: Selection
    starts: Array
    before: int = 0
    fingerprint: str = ""
    """Checkpoints go by the long table's."""

    @classmethod
    def of(
        cls,
        columns: TableColumns,
        features: AroundLocal,
        panel: Panel,
        peers: Panel,
        selection: Selection,
    ) -> "Examples":
        """Count the examples of each series."""
        counts = [
            np.bincount(selection(part, series.start)[0], minlength=len(part.keys))
            for series, part in panel.parts()
        ]
        return cls(
            columns, features, panel, peers, selection, np.cumsum(np.concatenate([[0], *counts]))
        )

    @property
    def rows(self) -> int:
        return int(self.starts[-1])

    @property
    def targets(self) -> float:
        """About how many distinct targets they have."""
        return self.rows / self.selection.repeats

    @functools.cached_property
    def columns(self) -> list[str]:
        return list(self.table(0, 1).column_names)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        return _Reader(self._holding(start, stop), start, stop, columns)

    def queries(self, start: int, stop: int) -> Iterator[Queries]:
        """Some consecutive examples, in pieces of bounded size."""
        some = self._holding(start, stop)
        for series, panel in some.panel.parts():
            first = some.starts[series.start]
            chosen = self.selection(panel, some.before + series.start)
            chosen = chosen[:, max(start - first, 0) : max(stop - first, 0)]
            for low in range(0, chosen.shape[1], _PIECE_ROWS):
                rows, origins, periods = chosen[:, low : low + _PIECE_ROWS]
                part = panel[rows[0] : rows[-1] + 1]
                asked = rows - rows[0], origins, periods, self.selection.horizon
                yield queries_within(self.table_columns, self.features, part, self.peers, *asked)

    def table(self, start: int, stop: int, columns: list[str] | None = None) -> pa.Table:
        """The features, the scaled target, a weight, and the period by which rows are held out."""
        table = pa.concat_tables(map(self._table, self.queries(start, stop)))
        return table.select(columns or table.column_names)

    def locate(self, numbers: Array) -> Array:
        """The series, origin and period (3, n) of the examples with these numbers."""
        found = np.empty((3, len(numbers)), np.int64)
        for series, part in self.panel.parts():
            chosen, places = self.selection(part, series.start), numbers - self.starts[series.start]
            inside = (places >= 0) & (places < chosen.shape[1])
            found[:, inside] = chosen[:, places[inside]] + [[series.start], [0], [0]]
        return found

    def _table(self, queries: Queries) -> pa.Table:
        table, (y, weight) = self.features.table(queries), targets_and_weights(queries)
        base, scale = table[BASE].to_numpy(), table[SCALE].to_numpy()
        cells = pd.util.hash_array(queries.panel.keys)[queries.series]
        chance = uniform(
            cells + (queries.periods * 2**12 - queries.origins).astype(np.uint64),
            self.selection.seed,
        )
        u = scaled(self.features.scaling, y, base, scale, chance)
        if self.features.scaling == "small counts":  # Each series counts alike, whatever its size.
            weight = weight / np.maximum(table[ERROR], _LEAST_ERROR)
        for name, values in {TARGET: u, WEIGHT: weight, PERIOD: queries.periods}.items():
            table = table.append_column(name, pa.array(values))
        return table

    def _holding(self, start: int, stop: int) -> "Examples":
        """These examples' series alone."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], "right") - 1
        panel, starts = self.panel[first : last + 1], self.starts[first : last + 2]
        return replace(self, panel=panel, starts=starts, before=self.before + int(first))


@dataclass(frozen=True)
class _Reader:
    """Reads a block of examples. Its series travel compressed, to spare the driver's memory."""

    examples: Examples
    start: int
    stop: int
    columns: list[str]

    def __call__(self) -> pa.Table:
        return self.examples.table(self.start, self.stop, self.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        packed = io.BytesIO()
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=1, mtime=0) as stream:
            pickle.dump(self.examples, stream, pickle.HIGHEST_PROTOCOL)
        self.examples.panel.release()
        return functools.partial, (
            _read_packed,
            packed.getvalue(),
            self.start,
            self.stop,
            self.columns,
        )


def _read_packed(packed: bytes, start: int, stop: int, columns: list[str]) -> pa.Table:
    return pickle.loads(gzip.decompress(packed)).table(start, stop, columns)


def targets_and_weights(queries: Queries) -> tuple[Array, Array]:
    """Of examples. One counts for less if it has a shorter past than forecasts will have."""
    panel, cells = queries.panel, (queries.series, queries.periods - queries.panel.first)
    seen = np.cumsum(~np.isnan(panel.targets), axis=1, dtype=np.int32)
    past = seen[queries.series, queries.origins - panel.first] + 1
    weight = np.minimum(2 * past / np.minimum(seen[queries.series, -1], 400), 1).clip(0.1)
    own = 1 if panel.weights is None else np.nan_to_num(panel.weights[cells], nan=1.0)
    return panel.targets[cells].astype(np.float64), weight * own
