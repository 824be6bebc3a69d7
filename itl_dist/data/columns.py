"""Finding a table's columns, and reading their values as numbers, text or days."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.extents import PLAUSIBLE_DAYS, outside
from itl_dist.data.spelling import BOOLEANS, MISSING, match_names

Kind = Literal["number", "category", "timestamp"]

MAX_COLUMNS = 10_000
MAX_CATEGORIES = 10_000_000
MAX_CODES = 100_000
"""The most values of a column that have a code each. Any others share one."""
DAY = 86_400e6

_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


def kind_of(name: str, dtype: pa.DataType) -> Kind:
    """How a column of this Arrow type is learned from. Booleans count as numbers."""
    is_ = pa.types
    if is_.is_timestamp(dtype) or is_.is_date(dtype):
        return "timestamp"
    if is_.is_dictionary(dtype) or _is_text(dtype):
        return "category"
    numeric = is_.is_integer(dtype) or is_.is_floating(dtype) or is_.is_decimal(dtype)
    if numeric or is_.is_boolean(dtype) or is_.is_null(dtype) or is_.is_temporal(dtype):
        return "number"
    raise InputError(f"column {name!r} has the type {dtype}, which cannot be an input: drop it")


def _is_text(dtype: pa.DataType) -> bool:
    return dtype in (pa.string(), pa.large_string(), pa.string_view())


def _plain(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The values outside any dictionary, and text in one type."""
    if pa.types.is_dictionary(values.type):
        chunks = [_plain(chunk.dictionary).take(chunk.indices) for chunk in _chunks(values)]
        return pa.chunked_array(chunks)
    return _as(values, pa.large_string()) if _is_text(values.type) else values


def _as(values: pa.ChunkedArray, dtype: pa.DataType) -> pa.ChunkedArray:
    """An unchecked cast. One that changes nothing is skipped, as it would slow a single row."""
    return values if values.type == dtype else values.cast(dtype, safe=False)


def _chunks(values: pa.ChunkedArray) -> list[pa.Array]:
    return getattr(values, "chunks", [values]) or [values.combine_chunks()]


def words(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text, trimmed, and null where it is a word for missing."""
    values = pc.utf8_trim_whitespace(values)
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def select(table: pa.Table, name: str) -> pa.ChunkedArray:
    """The column called ``name``."""
    require(table.column_names, [name])
    return table[name]


def require(present: Sequence[str], needed: Sequence[str]) -> None:
    """Refuse a table that lacks some of the needed columns."""
    there = set(present)
    if absent := [repr(name) for name in needed if name not in there]:
        raise InputError(f"no column {listing(absent)}; the data has: {listing(present)}")


def match_columns(present: Sequence[str], needed: Sequence[str]) -> list[str]:
    """The name in ``present`` of each needed column, whatever its case and spacing."""
    found = match_names(present, needed)
    names = [found.get(name, name) for name in needed]
    if len(found) < len(needed):
        require(present, names)
    return names


def listing(names: Sequence[str], most: int = 20) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name if len(name) <= 80 else name[:77] + "..." for name in names[:most]) + rest


def check_column_count(count: int) -> None:
    """Refuse a table with more columns than a fit can use."""
    if count > MAX_COLUMNS:
        raise InputError(f"the data has {count:,} columns, and the limit is {MAX_COLUMNS:,}")


def numbers(values: pa.ChunkedArray, what: str) -> Array:
    """Finite float64 values, NaN where missing. ``what`` names the column in errors."""
    values = _plain(values)
    if pa.types.is_decimal(values.type):  # Only by way of text is it rounded as other readers do.
        values = values.cast(pa.large_string())
    elif _is_text(values.type):
        values = words(values)
        word = pc.index_in(pc.ascii_lower(values), pa.array(list(BOOLEANS), values.type))
        if word.null_count == values.null_count:
            values = pa.array(list(BOOLEANS.values())).take(word)
    if pa.types.is_duration(values.type) or pa.types.is_time(values.type):
        seconds = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[values.type.unit]
        return numbers(values.cast(f"int{values.type.bit_width}"), what) / seconds
    try:
        out = np.asarray(_as(values, pa.float64()).to_numpy())
    except pa.ArrowException as error:
        word = re.search("parse string: ('.*') as", str(error))
        found = word[1][:80] if word else f"values of the type {values.type}"
        raise InputError(f"{what} must hold numbers, not {found}") from None
    if np.isinf(out).any():
        raise InputError(f"{what} holds an infinite value (inf)")
    return out


def flags(values: pa.ChunkedArray, what: str) -> Array:
    """Yes or no, in any usual spelling. A blank is no."""
    found = np.nan_to_num(numbers(values, what))
    if len(others := found[(found != 0) & (found != 1)]):
        raise InputError(f"{what} must hold yes or no, not {others[0]:g}")
    return np.asarray(found == 1)


def texts(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Category values as text, so that neither their storage nor their codes matter."""
    values = _plain(values)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    try:
        return values if _is_text(values.type) else values.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(f"values of the type {values.type} cannot be categories") from None


def days(values: pa.ChunkedArray, what: str, zone: str | None = None) -> Array:
    """Days since 1970 on the wall clock of ``zone``, or of the column's zone."""
    values = _plain(values)
    try:
        if _is_text(values.type):
            values = words(values)
            zoned = zone and pc.any(pc.match_substring_regex(values, _OFFSET)).as_py()
            values = values if zoned else pc.replace_substring_regex(values, _OFFSET, r"\1")
            values = values.cast(pa.timestamp("us", zone if zoned else None))
        if not pa.types.is_timestamp(values.type):
            if kind_of(what, values.type) == "number" and values.null_count < len(values):
                raise pa.ArrowInvalid(f"found {values.type}")
            values = values.cast(pa.timestamp("us"))
        if values.type.tz:
            values = values.cast(pa.timestamp("us", zone or values.type.tz), safe=False)
            values = pc.local_timestamp(values)
        ticks = _as(values, pa.timestamp("us")).cast(pa.int64())
    except pa.ArrowException as error:
        raise InputError(f"{what} must hold dates or times: {error}") from None
    return numbers(ticks, what) / DAY


def sortable_times(values: pa.ChunkedArray, what: str) -> Array:
    """Floats that order the rows in time, from timestamps (as days in UTC) or from numbers."""
    if kind_of(what, values.type) == "number":
        return numbers(values, what)
    return days(values, what, "UTC")


def times_of(table: pa.Table, column: str) -> Array:
    """The `sortable_times` of a table's time column, in which a date such as 9999-12-31 is none."""
    times = sortable_times(table[column], f"the time column {column!r}")
    if kind_of(column, table[column].type) == "number":
        return times
    return np.where(outside(times, PLAUSIBLE_DAYS), np.nan, times)
