"""From a file's inputs to the encoded matrix, as `itl_dist.data.encoder` does for a table."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.data.columns import DAY
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.extents import UNLIMITED, Extents
from itl_dist.data.spelling import BOOLEANS, MISSING
from itl_dist.export.graph import Tensor, hstack, isnan, op, placeholder, take, where
from itl_dist.export.maps import position_in
from itl_dist.export.times import local_days, time_fields

_RESPELLED = 256
"""So many of a column's categories have more than one spelling, which bounds a file's size."""


@dataclass(frozen=True)
class Encoded:
    """The ``inputs`` (n, 1) by name, and their matrix ``X`` (n, fields).

    ``infinite`` (n, 1) says which rows have an infinite value, which X holds as missing.
    ``new_categories`` (n, 1) counts a row's text that the model does not know.
    """

    inputs: dict[str, Tensor]
    X: Tensor
    infinite: Tensor
    new_categories: Tensor


def encode(encoder: Encoder, missing: Sequence[str]) -> Encoded:
    """The screened matrix. ``missing`` holds the user's words for a missing value."""
    columns = encoder.columns
    inputs = {
        it.name: placeholder(it.name, object if it.kind == "category" else float) for it in columns
    }
    # All columns pass through each node together, so that a wide table needs few nodes.
    raw = hstack(
        [
            _positions(it, inputs[it.name], missing) if it.kind == "category" else inputs[it.name]
            for it in columns
        ]
    )
    infinite = op("IsInf", raw, dtype=bool)
    blank = infinite
    for word in missing:
        blank = blank | raw.equals(np.array([_code(it, word, "number") for it in columns]))
    X = _matrix(encoder, where(blank, np.nan, raw), missing)
    new = np.array([len(it.known) if it.kind == "category" else np.nan for it in columns], float)
    return Encoded(inputs, X, infinite.any(), raw.equals(new).astype(np.int64).sum())


def _matrix(encoder: Encoder, values: Tensor, missing: Sequence[str]) -> Tensor:
    """The screened fields, for the columns' numbers, seconds or `_positions` (n, columns)."""
    count, limits = len(encoder.columns), input_limits(encoder)
    # Main fields are screened. Those of plain numbers are the values as they stand.
    mains, main_sources = [values], np.arange(count)
    others: dict[int, Tensor] = {}
    for k, column in enumerate(encoder.columns):
        if column.kind == "number" and column.codes is None:
            continue
        main = encoder.main_fields[k]
        first = main - 2 * (column.kind == "timestamp")
        fields = dict(enumerate(_fields(column, values.columns([k]), limits[k], missing), first))
        main_sources[k] = count + len(mains) - 1
        mains.append(fields.pop(main))
        others |= fields
    screened = _screen(encoder.extents, encoder.columns, hstack(mains).columns(main_sources))
    return hstack([screened, *others.values()]).columns(np.argsort([*encoder.main_fields, *others]))


def input_limits(encoder: Encoder) -> Array:
    """The limits (columns, 2) beyond which a value is replaced."""
    if encoder.extents and encoder.extents.replaces:
        return encoder.extents.limits
    return np.tile(UNLIMITED, (len(encoder.columns), 1))


def _positions(column: Column, text: Tensor, missing: Sequence[str]) -> Tensor:
    """Positions (n, 1) in `Column.known`. One past the last is new, and NaN is missing.

    ONNX cannot fold case or spacing, so the usual other spellings are listed.
    """
    known = column.known.values.to_pylist()
    others = sorted(MISSING.union(*map(_spellings, [*BOOLEANS, "0", "1", *known[:_RESPELLED]])))
    found = column.known.find(pa.array(others, pa.large_string()))
    positions = {
        word: place
        for word, place in zip(others, found, strict=True)
        if word in MISSING or not np.isnan(place)
    }
    positions |= {word: k for k, word in enumerate(known)} | dict.fromkeys(["", *missing], np.nan)
    # float32 holds every position exactly, and more runtimes map text to it than to float64.
    return op(
        "LabelEncoder",
        text,
        dtype=np.float32,
        keys_strings=list(positions),
        values_floats=list(map(float, positions.values())),
        default_float=float(len(known)),
    ).astype(float)


def _spellings(word: str) -> set[str]:
    cases = {word.lower(), word.upper(), word.title(), word.capitalize()}
    return cases | {word.removesuffix(".0"), word.lstrip("0"), word + ".0"}


def _code(column: Column, word: str, kind: str) -> float:
    """The number or the day that a word for missing spells, if the column is of this kind."""
    text = pa.scalar(re.sub(r"\.0*$", "", word.strip()))
    with suppress(pa.ArrowException):
        if column.kind == kind == "number":
            return float(text.cast(pa.float64()).as_py())
        if column.kind == kind == "timestamp":
            return float(text.cast(pa.timestamp("us")).value / DAY)
    return np.nan


def _fields(column: Column, x: Tensor, limits: Array, missing: Sequence[str]) -> list[Tensor]:
    """A column's fields, each (n, 1), for its numbers, its seconds or its `_positions`."""
    if column.kind == "timestamp":
        elapsed = local_days(column, x, limits)
        date = op("Floor", elapsed)
        blank = (date < limits[0]) | (date > limits[1])
        for word in missing:
            blank = blank | elapsed.equals(_code(column, word, "timestamp"))
        return time_fields(column, where(blank, np.nan, elapsed))
    if column.codes is not None:
        order = np.argsort(column.codes)
        return [x, take(np.r_[order, np.nan], position_in(column.codes[order], x))]
    new = len(column.known)
    if not column.has_rare:
        return [where(x.equals(new), np.nan, x)]
    if column.effects is None or column.categories is None:
        return [x]
    row, coded = where(isnan(x), new, x).astype(np.int64), len(column.categories)
    effects = [take(values, row).astype(float) for values in column.effects.table.T]
    return [where(x > coded, coded, x), *effects]


def _screen(extents: Extents | None, columns: Sequence[Column], values: Tensor) -> Tensor:
    """`Encoder.screen` for the main fields (n, columns). Wild dates are already missing."""
    if extents is None or not extents.replaces:
        return values
    (low, high), (least, most) = extents.limits.T, extents.ranges.T
    filled = extents.complete & np.array([column.kind != "timestamp" for column in columns])
    tame = where(values < low, least, where(values > high, most, values))
    return where(isnan(values), np.where(filled, extents.medians, np.nan), tame)
