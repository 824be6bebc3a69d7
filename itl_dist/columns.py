"""From named, typed columns to the numeric matrix that the bases read."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.errors import InputError
from itl_dist.records import Array, record

Kind = Literal["number", "category", "timestamp"]

MAX_CATEGORIES = 100_000
DAY = 86_400e6
YEAR_DAYS = 365.2425


@dataclass(frozen=True)
class Field:
    """One column of the encoded matrix, in which NaN means missing.

    A category holds its code, from 0 for the most frequent up to ``categories - 1``.
    """

    column: str
    categories: int = 0
    period: float = 0.0
    trend: bool = False


def kind_of(name: str, dtype: pa.DataType) -> Kind:
    """How a column of this Arrow type is learned from. Booleans count as numbers."""
    is_ = pa.types
    if is_.is_timestamp(dtype) or is_.is_date(dtype):
        return "timestamp"
    if is_.is_dictionary(dtype) or dtype in (pa.string(), pa.large_string(), pa.string_view()):
        return "category"
    numeric = is_.is_integer(dtype) or is_.is_floating(dtype) or is_.is_decimal(dtype)
    if numeric or is_.is_boolean(dtype) or is_.is_null(dtype) or is_.is_temporal(dtype):
        return "number"
    raise InputError(f"column {name!r} has the type {dtype}, which cannot be an input: drop it")


def select(table: pa.Table, name: str) -> pa.ChunkedArray:
    """The column called ``name``."""
    require(table.column_names, [name])
    return table[name]


def require(present: Sequence[str], needed: Sequence[str]) -> None:
    """Refuse a table that lacks some of the needed columns."""
    if absent := [name for name in needed if name not in present]:
        shown = ", ".join(present[:20]) + (", ..." if len(present) > 20 else "")
        raise InputError(f"no column {', '.join(map(repr, absent))}; the data has: {shown}")


def numbers(values: pa.ChunkedArray, what: str) -> Array:
    """Finite float64 values, NaN where missing. ``what`` names the column in errors."""
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_duration(values.type) or pa.types.is_time(values.type):
        seconds = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]
        return numbers(values.cast(f"int{values.type.bit_width}"), what) / seconds
    try:
        out = np.asarray(values.cast(pa.float64(), safe=False).to_numpy())
    except pa.ArrowException as error:
        raise InputError(f"{what} must hold numbers: {error}") from None
    if np.isinf(out).any():
        raise InputError(f"{what} holds an infinite value (inf)")
    return out


def texts(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Category values as text, so that neither their storage nor their codes matter."""
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(pa.large_string())


def days(values: pa.ChunkedArray, what: str, zone: str | None = None) -> Array:
    """Days since 1970 on the wall clock of ``zone``, or of the column's own zone."""
    try:
        if not pa.types.is_timestamp(values.type):
            if kind_of(what, values.type) == "number" and values.null_count < len(values):
                raise pa.ArrowInvalid(f"found {values.type}")
            values = values.cast(pa.timestamp("us"))
        if values.type.tz:
            values = values.cast(pa.timestamp("us", zone or values.type.tz), safe=False)
            values = pc.local_timestamp(values)
        ticks = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    except pa.ArrowException as error:
        raise InputError(f"{what} must hold dates or times: {error}") from None
    return numbers(ticks, what) / DAY


def moments(values: pa.ChunkedArray, what: str) -> Array:
    """Floats that order the rows in time, from timestamps (as days in UTC) or from numbers."""
    if kind_of(what, values.type) == "number":
        return numbers(values, what)
    return days(values, what, "UTC")


def count_categories(table: pa.Table, names: Sequence[str]) -> dict[str, Counter[str]]:
    """How often each value occurs in each of the named columns that holds categories."""
    counts = {}
    for name in names:
        if kind_of(name, table[name].type) == "category":
            found = pc.value_counts(texts(table[name]).drop_null())
            check_category_count(name, len(found))
            pairs = zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)
            counts[name] = Counter(dict(pairs))
    return counts


def check_category_count(name: str, count: int) -> None:
    """Refuse a column with more distinct values than a model should carry."""
    if count > MAX_CATEGORIES:
        raise InputError(
            f"column {name!r} has over {MAX_CATEGORIES:,} distinct values: drop it if it is an "
            "identifier, or group its values"
        )


@record("column")
class Column:
    """An input column as it was in training."""

    name: str
    kind: Kind
    categories: Annotated[Array | None, "category"] = None
    zone: str | None = None
    seasonal: bool = False

    @property
    def fields(self) -> list[Field]:
        """A timestamp becomes time of day, weekday, trend and, if seasonal, time of year."""
        if self.kind != "timestamp":
            return [Field(self.name, 0 if self.categories is None else len(self.categories))]
        cycles = [Field(self.name, period=24), Field(self.name, period=7)]
        season = [Field(self.name, period=YEAR_DAYS)] if self.seasonal else []
        return [*cycles, Field(self.name, trend=True), *season]

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.categories, pa.large_string())

    def encode(self, values: pa.ChunkedArray) -> tuple[list[Array], list[str]]:
        """One array for each field, and the category values that training never saw."""
        what = f"column {self.name!r}"
        if self.kind == "number":
            return [numbers(values, what)], []
        if self.kind == "category":
            text = texts(values)
            codes = pc.index_in(text, self._known)
            return [numbers(codes, what)], text.filter(codes.is_null()).drop_null().to_pylist()
        elapsed = days(values, what, self.zone)
        date = np.floor(elapsed)
        season = [date % YEAR_DAYS] if self.seasonal else []
        # 1 January 1970 was a Thursday, and weekday 0 is Monday.
        return [np.round((elapsed - date) * 24, 8), (date + 3) % 7, date, *season], []


@record("encoder")
class Encoder:
    """The input columns of a model, matched by name."""

    columns: tuple[Column, ...]

    @classmethod
    def learn(
        cls, sample: pa.Table, names: Sequence[str], counts: Mapping[str, Counter[str]]
    ) -> "Encoder":
        """Take types from a sample of the rows, and categories from the counts over all."""
        columns = []
        for name in names:
            values = sample[name]
            kind = kind_of(name, values.type)
            if kind == "category":
                ranked = sorted(counts[name], key=lambda value: (-counts[name][value], value))
                columns.append(Column(name, kind, categories=np.array(ranked, dtype=object)))
            elif kind == "timestamp":
                elapsed = days(values, f"column {name!r}")
                span = np.fmax.reduce(elapsed) - np.fmin.reduce(elapsed)
                zone = getattr(values.type, "tz", None)
                columns.append(Column(name, kind, zone=zone, seasonal=bool(span > 1.5 * YEAR_DAYS)))
            else:
                columns.append(Column(name, kind))
        return cls(tuple(columns))

    @cached_property
    def names(self) -> list[str]:
        """The columns, in training order."""
        return [column.name for column in self.columns]

    @cached_property
    def numeric(self) -> bool:
        """Whether a numeric array needs no encoding."""
        return all(column.kind == "number" for column in self.columns)

    @cached_property
    def fields(self) -> list[Field]:
        """What each column of the encoded matrix holds."""
        return [field for column in self.columns for field in column.fields]

    def encode(self, table: pa.Table) -> tuple[Array, dict[str, Counter[str]]]:
        """The (n, fields) matrix, and by column the unseen categories, encoded as missing."""
        require(table.column_names, self.names)
        arrays, unseen = [], {}
        for column in self.columns:
            encoded, strangers = column.encode(table[column.name])
            arrays += encoded
            if strangers:
                unseen[column.name] = Counter(strangers)
        return np.column_stack(arrays), unseen
