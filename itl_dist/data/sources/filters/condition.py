"""A filter's condition, which DuckDB evaluates on rows, or on the bounds of groups of rows."""

import datetime
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import numbers, texts
from itl_dist.data.sources.filters.parse import COMPARISONS, QUOTING, Node, is_value, parse
from itl_dist.data.sources.ranges import Bounds

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_NO_ACCESS: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}

# What a group's bounds must satisfy for a comparison to hold in some row, and for it to fail.
_EQUAL = "{low} <= {0} AND {high} >= {0}", "{low} <> {0} OR {high} <> {0}"
_ON_BOUNDS = {
    exp.EQ: _EQUAL,
    exp.NEQ: _EQUAL[::-1],
    exp.LT: ("{low} < {0}", "{high} >= {0}"),
    exp.LTE: ("{low} <= {0}", "{high} > {0}"),
    exp.GT: ("{high} > {0}", "{low} <= {0}"),
    exp.GTE: ("{high} >= {0}", "{low} < {0}"),
    exp.Between: ("{high} >= {0} AND {low} <= {1}", "{low} < {0} OR {high} > {1}"),
}


@dataclass(frozen=True)
class Condition:
    """The text of an SQL condition, and the columns that it reads."""

    text: str
    columns: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Refuses any text but one expression of a row's values."""
        return cls(text, tuple(dict.fromkeys(map(_name, parse(text).find_all(exp.Column)))))

    def holds(self, table: pa.Table) -> Array:
        """Which rows pass."""
        columns = {f"c{k}": _comparable(table[name]) for k, name in enumerate(self.columns)}
        on_rows, _ = _queries(self, tuple(values.type for values in columns.values()))
        try:
            return _evaluate(f"{on_rows} IS TRUE", columns)
        except duckdb.Error as error:
            reason = str(error).partition("\n")[0].partition("Error: ")[2][:300]
            raise InputError(f"the filter does not suit the data: {reason}; {QUOTING}") from None

    def may_hold(self, bounds: Bounds, groups: int) -> Array:
        """Which groups may have a row that passes."""
        columns = {}
        for k, name in enumerate(self.columns):
            ends = bounds.get(name, [pa.nulls(groups)] * 2)
            columns[f"c{k}_low"], columns[f"c{k}_high"] = map(_comparable, ends)
        _, on_bounds = _queries(self, tuple(lows.type for lows in columns.values())[::2])
        try:
            return _evaluate(f"({on_bounds}) IS NOT FALSE", columns)
        except duckdb.Error:  # If the filter is at fault, the rows will show it.
            return np.ones(groups, bool)


def _name(column: Node) -> str:
    return ".".join(part.name for part in column.parts)


def _comparable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column in a type that DuckDB reads, with NaN as missing and a date as its midnight."""
    dtype = values.type
    if pa.types.is_dictionary(dtype) or dtype in (pa.string(), pa.string_view()):
        return texts(values)
    if pa.types.is_date(dtype) or pa.types.is_timestamp(dtype):
        return values.cast(pa.timestamp("us", getattr(dtype, "tz", None)), safe=False)
    if pa.types.is_decimal256(dtype):
        return pa.array(numbers(values, "the filter's column"), from_pandas=True)
    if pa.types.is_floating(dtype):
        values = values.cast(pa.float32()) if dtype == pa.float16() else values
        return pc.if_else(pc.is_nan(values), None, values)
    return values


def _evaluate(sql: str, columns: Mapping[str, pa.ChunkedArray]) -> Array:
    zones = (getattr(values.type, "tz", None) for values in columns.values())
    zone = next(filter(None, zones), "UTC")
    with _database().cursor() as cursor:
        cursor.execute("SET TimeZone = ?", [f"GMT{zone}" if zone[0] in "+-" else zone]).fetchall()
        passed = cursor.from_arrow(pa.table(columns)).select(duckdb.SQLExpression(sql))
        return np.asarray(pa.table(passed)[0].to_numpy(), bool)


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config=_NO_ACCESS)


@functools.lru_cache(maxsize=16)
def _queries(condition: Condition, dtypes: tuple[pa.DataType, ...]) -> tuple[str, str]:
    """The SQL for rows and for bounds, in which the condition's columns are c0, c1 and so on."""
    tree, types = parse(condition.text), dict(zip(condition.columns, dtypes, strict=True))
    for comparison in list(tree.find_all(*COMPARISONS)):
        column, *values = comparison.iter_expressions()
        if isinstance(column, exp.Column) and values:
            _match_types(column, values, types[_name(column)])
    for column in list(tree.find_all(exp.Column)):
        column.replace(exp.column(f"c{condition.columns.index(_name(column))}"))
    return _sql(tree), _on_bounds(tree, negated=False)


def _sql(node: Node) -> str:
    return str(node.sql("duckdb", comments=False))


def _match_types(column: Node, values: list[Node], dtype: pa.DataType) -> None:
    """Rewrite a comparison wherever DuckDB's implicit casts would round, guess or refuse."""
    is_, first = pa.types, values[0]
    if (is_.is_time(dtype) or is_.is_duration(dtype)) and first.is_number:
        column.replace(exp.Anonymous(this="epoch", expressions=[column.copy()]))
    elif is_.is_large_string(dtype) and isinstance(first, exp.Boolean):
        column.replace(exp.TryCast(this=column.copy(), to=exp.DataType.build("boolean")))
    elif is_.is_large_string(dtype) and _is_time(first):
        column.replace(exp.cast(column, "timestamp"))
    for value in values:
        try:
            if is_.is_timestamp(dtype) and is_value(value):
                value.replace(exp.Literal.string(_time(value, dtype.tz)))
            elif value.is_string or value.is_number:
                value.replace(_literal(value, dtype))
        except ValueError as error:
            raise InputError(
                f"the filter compares {_name(column)!r} with {_sql(value)[:60]}, but it {error}"
            ) from None


def _is_time(value: Node) -> bool:
    return isinstance(value, exp.Cast) and value.is_type(*exp.DataType.TEMPORAL_TYPES)


def _literal(value: Node, dtype: pa.DataType) -> Node:
    text, is_ = value.name if value.is_string else _sql(value), pa.types
    if is_.is_large_string(dtype) and value.is_number:
        raise ValueError(f"holds text: write '{text}', in quotes")
    if not (is_.is_floating(dtype) or is_.is_integer(dtype) or is_.is_decimal(dtype)):
        return value
    infinite = is_.is_floating(dtype) and text.lower().lstrip("+-") in ("inf", "infinity")
    if not infinite and not _NUMBER.fullmatch(text.strip()):
        raise ValueError("holds numbers: give a number")
    # DuckDB reads a quoted number in the column's type. For floats, 0.1 then equals what was
    # stored for 0.1. For integers, 7.5 would become 8.
    return exp.Literal(this=text, is_string=is_.is_floating(dtype))


def _time(value: Node, zone: str | None) -> str:
    """A time with no offset is on the column's clock, and so is any if the column has none."""
    try:
        time = datetime.datetime.fromisoformat("" if value.is_number else value.name)
    except ValueError:
        raise ValueError("holds times: write '2024-01-31' or '2024-01-31 14:30'") from None
    if value.is_type("date"):
        time = datetime.datetime(time.year, time.month, time.day)
    if zone is None:
        return time.replace(tzinfo=None).isoformat()
    if time.tzinfo:
        return time.isoformat()
    instant = pc.assume_timezone(time, zone, ambiguous="earliest", nonexistent="latest")
    return f"{instant.cast(pa.timestamp('us'))}Z"


def _on_bounds(node: Node, negated: bool) -> str:
    """SQL that is false only for groups in which no row passes ``node``, or its negation."""
    negated ^= bool(node.args.get("negate"))
    if isinstance(node, exp.Paren | exp.Not):
        return _on_bounds(node.this, negated != isinstance(node, exp.Not))
    if isinstance(node, exp.And | exp.Or):
        joint = " AND " if isinstance(node, exp.And) != negated else " OR "
        return joint.join(f"({_on_bounds(part, negated)})" for part in node.flatten())
    if not isinstance(node, COMPARISONS) or node.args.get("symmetric"):
        return "TRUE"
    column, *values = node.iter_expressions()
    if not isinstance(column, exp.Column) or not values or not all(map(is_value, values)):
        return "TRUE"
    ends = {"low": f"{column.name}_low", "high": f"{column.name}_high"}
    given = list(map(_sql, values))
    if isinstance(node, exp.In):
        tests = (f"({_EQUAL[negated].format(value, **ends)})" for value in given)
        return (" AND " if negated else " OR ").join(tests)
    return _ON_BOUNDS[type(node)][negated].format(*given, **ends)
