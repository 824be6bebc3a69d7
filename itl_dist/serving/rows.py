"""From JSON rows to the predictor's matrix, or to an error that names the row and the column."""

import json
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import Kind, listing
from itl_dist.data.encoder import Column
from itl_dist.data.sources.memory import TableSource
from itl_dist.data.sources.view import View
from itl_dist.data.spelling import match_names
from itl_dist.data.strays import describe_unseen
from itl_dist.inference.predictor import Predictor
from itl_dist.inference.schema import Schema
from itl_dist.serving.request import RequestError

_NUMBERS = {int, float, bool, type(None)}
_TEXTS = {str, type(None)}


def encode_rows(predictor: Predictor, rows: list[Any]) -> tuple[Array, Notices]:
    """The matrix (n, fields) of rows that each map the names of the inputs to their values."""
    schema, encoder = predictor.schema, predictor.fitted.inputs
    records = _in_order(rows, schema.inputs)
    if encoder.numeric and schema.columns == schema.inputs and not schema.missing:
        # An array skips Arrow, whose cost for each column is most of a one-row request's.
        with suppress(InputError, OverflowError):
            if {type(value) for record in records for value in record} <= _NUMBERS:
                return predictor.encode(np.array(records, np.float64))
    inputs = list(zip(encoder.columns, zip(*records, strict=True), strict=True))
    try:
        return predictor.encode_columns([_to_arrow(*pair, schema) for pair in inputs])
    except InputError as error:
        faults = [fault for pair in inputs if (fault := _first_fault(*pair, schema))]
        if faults:
            raise min(faults, key=lambda fault: fault.row or 0) from None
        columns = [_to_arrow(*pair, schema) for pair in inputs]
        row = bisect_left(range(len(rows)), True, key=partial(_fails_by, predictor, columns))
        raise RequestError(str(error), row=row) from None


def rows_table(predictor: Predictor, rows: list[Any], optional: Sequence[str] = ()) -> pa.Table:
    """The rows' inputs, and those of the ``optional`` columns that some row has."""
    schema, columns = predictor.schema, predictor.fitted.inputs.columns
    inputs = list(zip(columns, zip(*_in_order(rows, schema.inputs), strict=True), strict=True))
    if faults := [fault for pair in inputs if (fault := _first_fault(*pair, schema))]:
        raise min(faults, key=lambda fault: fault.row or 0)
    table = {column.name: _as_given(column, values, schema) for column, values in inputs}
    keys = list(dict.fromkeys(key for row in rows for key in row))
    for name, key in match_names(keys, optional).items():
        if not match_names(schema.inputs, [name]):
            values = [row.get(key) for row in rows]
            kind: Kind = "number" if set(map(type, values)) <= _NUMBERS else "category"
            table[name] = _as_given(Column(name, kind), values, schema)
    return pa.table(table)


def _as_given(column: Column, values: Sequence[Any], schema: Schema) -> pa.ChunkedArray:
    """Whole numbers stay so, even as categories, since totals are named and sorted by them."""
    whole = all(type(value) is int and abs(value) < 2**63 for value in values)
    if whole and not schema.missing:
        return pa.chunked_array([values], pa.int64())
    return _to_arrow(column, values, schema)


def _fails_by(predictor: Predictor, columns: list[pa.ChunkedArray], row: int) -> bool:
    """Whether the model refuses the rows up to this one, as for an exposure of 0."""
    try:
        predictor.encode_columns([values[: row + 1] for values in columns])
    except InputError:
        return True
    return False


def _in_order(rows: list[Any], names: Sequence[str]) -> list[list[Any]]:
    """Each row's values of the named columns. A key's case and spacing do not matter."""
    records = []
    matched: dict[tuple[str, ...], list[str]] = {}
    for number, row in enumerate(rows):
        if not isinstance(row, dict):
            raise RequestError(f"it must be an object with the keys {listing(names)}", row=number)
        if (keys := tuple(row)) not in matched:
            matched[keys] = _match_keys(keys, names, number)
        records.append([row[key] for key in matched[keys]])
    return records


def _match_keys(keys: Sequence[str], names: Sequence[str], number: int) -> list[str]:
    try:
        found = match_names(keys, names)
    except InputError as error:
        raise RequestError(str(error), row=number) from None
    if absent := [name for name in names if name not in found]:
        message = f"no column {listing([repr(name) for name in absent])}"
        raise RequestError(f"{message}: give null for a missing value", 422, number, absent[0])
    return [found[name] for name in names]


def _to_arrow(column: Column, values: Sequence[Any], schema: Schema) -> pa.ChunkedArray:
    """Values of one type, null where they are the model's words for a missing value."""
    array = pa.chunked_array([_of_one_type(column, values)])
    if not schema.missing:
        return array
    name = column.name
    view = View(TableSource(pa.table({name: array})), {name: name}, {}, schema.missing)
    return view.reader(0, len(array), [name])()[name]


def _of_one_type(column: Column, values: Sequence[Any]) -> pa.Array:
    """Numbers if the column takes them and all are, and otherwise text, which the model parses."""
    types = set(map(type, values))
    if types & {list, dict}:
        raise InputError(f"column {column.name!r} must hold one value, not a list or an object")
    if column.kind == "number" and types <= _NUMBERS:
        with suppress(OverflowError):
            return pa.array(np.array(values, np.float64))
    if not types <= _TEXTS:
        values = [_text(value, column) for value in values]
    try:
        return pa.array(values, pa.large_string())
    except UnicodeError:
        raise InputError(f"column {column.name!r} holds text that is not valid Unicode") from None


def _text(value: str | float | None, column: Column) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if value != value:  # Python's json module writes a frame's missing values as NaN.
        return None
    if column.kind == "number" and isinstance(value, bool):
        value = int(value)
    return json.dumps(value).removesuffix(".0")  # As Arrow spells a whole float.


def _first_fault(column: Column, values: Sequence[Any], schema: Schema) -> RequestError | None:
    """The first row at which a column can no longer be encoded, found by bisection."""

    def fault(part: Sequence[Any]) -> str | None:
        try:
            _, unseen = column.encode(_to_arrow(column, part, schema))
        except InputError as error:
            advice = "; write ISO 8601 text, as in 2024-03-31 or 2024-03-31T14:00:00"
            return f"{error}{advice if column.kind == 'timestamp' else ''}"
        if unseen and schema.unseen == "error":
            return describe_unseen(column.name, Counter(unseen))
        return None

    if fault(values) is None:
        return None
    row = bisect_left(range(len(values)), True, key=lambda last: bool(fault(values[: last + 1])))
    mixed = f"column {column.name!r} is not written in the same way as in the rows before"
    return RequestError(fault(values[row : row + 1]) or mixed, 422, row, column.name)
