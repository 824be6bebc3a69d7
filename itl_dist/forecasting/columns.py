"""The columns of a long table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array, record
from itl_dist.data.columns import Kind, texts
from itl_dist.data.encoder import Column, Encoder
from itl_dist.forecasting.clock import Clock
from itl_dist.forecasting.panel import KEY_SEPARATOR, Panel

MissingPeriods = Literal["auto", "zero", "unknown"]


@dataclass(frozen=True)
class SeriesSettings:
    """The forecaster's arguments about its series."""

    horizon: int
    series: Sequence[str]
    past: Sequence[str]
    frequency: str | None = None
    missing_periods: MissingPeriods = "auto"
    holidays: str | None = None
    censored: str | None = None


@record("table_layout")
class TableColumns:
    """The time, the ``series`` columns with their Arrow ``key_types``, and the other columns.

    Those are ``known`` in advance, or only for the ``past``. A panel has them in that order.
    """

    clock: Clock
    series: tuple[Column, ...]
    key_types: tuple[str, ...]
    known: Encoder
    past: Encoder
    groups: tuple[str, ...] = ()
    """The series columns that are features too."""
    fixed: tuple[str, ...] = ()
    """The known columns that have one value in each series, so that rows need not repeat them."""
    censored: str | None = None
    """The column that says where demand was at least the target."""
    margins: tuple[float, float] | None = None
    """If a period's rows are summed, the most seconds before its first and after its last."""
    missing_periods: MissingPeriods = "unknown"
    omits_zeros: bool = False
    """Whether the table was found to list only the periods with sales."""

    @cached_property
    def inputs(self) -> Encoder:
        """The columns that a row to forecast must have."""
        kind: Kind = "timestamp" if self.clock.dated else "number"
        time = Column(self.clock.column, kind, zone=self.clock.zone)
        return Encoder((time, *self.series, *self.varying))

    @property
    def varying(self) -> tuple[Column, ...]:
        """The known columns that are not fixed."""
        return tuple(column for column in self.known.columns if column.name not in self.fixed)

    @property
    def training_columns(self) -> tuple[Column, ...]:
        """The columns, beside the target, of a row of history."""
        flags = [] if self.censored is None else [Column(self.censored, "number")]
        return (*self.inputs.columns, *self.past.columns, *flags)

    @property
    def fields(self) -> int:
        """How many encoded columns a panel has."""
        return len(self.known.fields) + len(self.past.fields)

    @property
    def fixed_fields(self) -> list[int]:
        """The positions of the fixed columns' fields."""
        return [k for k, field in enumerate(self.known.fields) if field.column in self.fixed]

    def keys(self, table: pa.Table) -> tuple[Array, Array]:
        """The distinct keys of a table's series, and the position (n,) of each row's among them."""
        parts = []
        for column in self.series:
            codes = pa.array(column.encode(table[column.name])[0][0], from_pandas=True)
            usual = column.known.values.take(codes.cast(pa.int64()))
            parts.append(pc.coalesce(usual, pc.utf8_trim_whitespace(texts(table[column.name]))))
        if not parts:
            return np.array([""], object), np.zeros(len(table), np.intp)
        separator = pa.scalar(KEY_SEPARATOR, pa.large_string())
        joined = pc.binary_join_element_wise(*parts, separator, null_handling="replace")
        coded = joined.combine_chunks().dictionary_encode()
        return np.array(coded.dictionary.to_pylist(), object), coded.indices.to_numpy()

    def key_columns(self, keys: Array) -> dict[str, pa.Array]:
        """By name, the series columns of some keys, as text."""
        split = pc.split_pattern(pa.array(keys, pa.string()), KEY_SEPARATOR)
        parts = (pc.list_element(split, k) for k in range(len(self.series)))
        return {
            column.name: pc.if_else(pc.equal(part, ""), None, part)
            for column, part in zip(self.series, parts, strict=True)
        }

    def describe(self, key: str, period: float | None = None) -> str:
        """A series, or one of its periods, for a message."""
        keys = self.key_columns(np.array([key], object)).items()
        parts = [f"{name} {values[0].as_py()!r}" for name, values in keys]
        time = [] if period is None else [f"{self.clock.column} {self.clock.name(period)}"]
        return ", ".join(parts + time) or "the series"

    def series_labels(self, panel: Panel, name: str) -> tuple[Array, list[str]]:
        """Each series' position among the values of a series column or a fixed one, as text."""
        if name in self.known.names:
            return self.labels(name, panel.latest(int(self.known.positions([name])[0])))
        coded = self.key_columns(panel.keys)[name].fill_null("").dictionary_encode()
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def labels(self, name: str, encoded: Array) -> tuple[Array, list[str]]:
        """The same for encoded values of a known column. A missing one is ""."""
        codes, values = pd.factorize(encoded, use_na_sentinel=False)
        names = self.known.column(name).labels

        def label(value: float) -> str:
            return (
                np.format_float_positional(value, trim="-") if names is None else names[int(value)]
            )

        return codes, ["" if np.isnan(value) else label(value) for value in values]


def with_columns(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """These columns of a table, in which any that it lacks are missing throughout."""
    blank = pa.nulls(len(table))
    return pa.table({name: table[name] if name in table.column_names else blank for name in names})


def encode(encoder: Encoder, table: pa.Table) -> Array:
    """The fields (n, fields) of some columns as a panel keeps them, NaN for any that it lacks."""
    if not encoder.columns:
        return np.empty((len(table), 0), np.float32)
    found = encoder.encode(with_columns(table, encoder.names))[0]
    found[:, [field.column not in table.column_names for field in encoder.fields]] = np.nan
    return found.clip(-1e38, 1e38).astype(np.float32)
