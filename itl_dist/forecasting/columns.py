"""The columns of a long table, and the table of features that the kernel model reads."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array, record
from itl_dist.data.columns import texts
from itl_dist.data.encoder import Column, Encoder
from itl_dist.forecasting.clock import DAY_SECONDS, Clock
from itl_dist.forecasting.lags import Lagged, Lags
from itl_dist.forecasting.panel import KEY_SEPARATOR, Panel
from itl_dist.forecasting.past import Past, ratio

BASE, SCALE = "base", "scale"
"""The features that turn the kernel model's answers back into the target's units."""


@dataclass(frozen=True)
class SeriesSettings:
    """How far to forecast, which columns tell series apart, and which are known only later."""

    horizon: int
    series: Sequence[str]
    past: Sequence[str]


@record("table_layout")
class TableColumns:
    """The time, the ``series`` columns with their Arrow ``key_types``, and the other columns.

    Those are ``known`` in advance, or only for the ``past``. A panel has them in that order.
    The series columns in ``groups`` are features too.
    """

    clock: Clock
    series: tuple[Column, ...]
    key_types: tuple[str, ...]
    known: Encoder
    past: Encoder
    groups: tuple[str, ...] = ()

    @cached_property
    def inputs(self) -> Encoder:
        """The columns of a row to forecast."""
        dated = self.clock.unit != "number"
        time = Column(self.clock.column, "timestamp" if dated else "number", zone=self.clock.zone)
        return Encoder((time, *self.series, *self.known.columns))

    @property
    def fields(self) -> int:
        """How many encoded columns a panel has."""
        return len(self.known.fields) + len(self.past.fields)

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

    def features(self, lagged: Lagged, panel: Panel, known: Array) -> pa.Table:
        """The features of some rows of a panel, whose encoded columns (n, fields) are ``known``."""
        past, lags = lagged.past, lagged.lags
        distinct, place = np.unique(lagged.periods, return_inverse=True)
        daily = self.clock.seconds == DAY_SECONDS
        found = lagged.features([self._same_dates(distinct, k)[place] for k in (1, 2) if daily])
        found |= {name: values[place] for name, values in self._calendar(distinct, lags).items()}
        columns = {name: pa.array(values, pa.float64()) for name, values in found.items()}
        keys = self.key_columns(panel.keys)
        for name in self.groups:
            columns[f"series {name}"] = keys[name].dictionary_encode().take(past.series)
        seen = Counter[str]()
        for k, field in enumerate([*self.known.fields, *self.past.fields]):
            seen[field.column] += 1
            name = f"column {field.column} {seen[field.column]}"
            column = Past(panel.columns[k], panel.origin, past.series, past.origins, lags.recent)
            values = known[:, k] if k < known.shape[1] else column.at(column.latest())
            if field.categories:
                columns[name] = _categories(values, field.categories)
                continue
            usual, last = column.mean(lags.recent).astype(np.float32), column.at(column.latest())
            columns[name] = pa.array(values, pa.float64())
            columns[f"{name}, change"] = pa.array(ratio(values - usual, abs(values) + abs(usual)))
            if k < known.shape[1]:
                columns[f"{name}, move"] = pa.array(
                    abs(ratio(values - last, abs(values) + abs(last)))
                )
        if lags.scaling != "none":
            columns |= {BASE: pa.array(lagged.base), SCALE: pa.array(lagged.scale)}
        return pa.table(columns)

    def _calendar(self, periods: Array, lags: Lags) -> dict[str, Array]:
        if self.clock.unit == "number":
            return {"phase": periods % lags.cycle}
        times, seconds = pd.DatetimeIndex(self.clock.times(periods)), self.clock.seconds or np.inf
        fields = {"month": times.month}
        if seconds <= 7 * DAY_SECONDS:
            fields |= {"day of year": times.day_of_year, "day of month": times.day}
        if seconds < 7 * DAY_SECONDS:
            fields["weekday"] = times.day_of_week
        if seconds < DAY_SECONDS:
            fields["hour"] = times.hour + times.minute / 60
        return {name: np.asarray(values) for name, values in fields.items()}

    def _same_dates(self, periods: Array, years: int) -> Array:
        dates = pd.DatetimeIndex(self.clock.times(periods)).tz_localize(None)
        return np.asarray(periods - (dates - (dates - pd.DateOffset(years=years))).days)


def encode(encoder: Encoder, table: pa.Table) -> Array:
    """The fields (n, fields) of some columns, of which there may be none, as a panel keeps them."""
    found = encoder.encode(table)[0] if encoder.columns else np.empty((len(table), 0))
    return found.clip(-1e38, 1e38).astype(np.float32)


def _categories(codes: Array, count: int) -> pa.Array:
    indices = pa.array(codes, from_pandas=True).cast(pa.int32())
    return pa.DictionaryArray.from_arrays(indices, pa.array(np.arange(count)).cast(pa.string()))
