"""Conditions on rows, and on the least and greatest values of groups of rows.

There is no NOT: the parser turns it into the opposite tests. As in SQL, a missing value then
passes no test but IS NULL.
"""

import datetime
import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, numbers, texts

Value = bool | int | float | str
Bounds = Mapping[str, tuple[pa.Array, pa.Array]]
"""For some columns, a lower and an upper bound on each group's values, null where unknown."""

_COMPARE = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}


@dataclass(frozen=True)
class Test:
    """One column against some values: a list for ``in``, none for ``null``, and else one."""

    column: str
    relation: str
    values: tuple[Value, ...] = ()
    negated: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [self.column]

    def holds(self, table: pa.Table) -> Array:
        """Which rows pass."""
        values = table[self.column]
        if 0 < len(values) == values.null_count:  # Writers guess the type of such a column.
            return np.full(len(values), self.relation == "null" and not self.negated)
        if self.relation == "null":
            return _flags(pc.is_null(values, nan_is_null=True), False) != self.negated
        values, given = self._comparable(values)
        if self.relation == "like":
            passed = pc.match_like(values, self.values[0])
        elif self.relation == "in":
            passed = pc.is_in(values, given)
        else:
            passed = pc.call_function(_COMPARE[self.relation], [values, given[0]])
        return (_flags(passed, False) != self.negated) & _flags(values.is_valid(), False)

    def may_hold(self, bounds: Bounds, groups: int) -> Array:
        """Which groups may have a row that passes."""
        unknown = np.ones(groups, bool)
        if self.column not in bounds or self.relation in ("null", "like"):
            return unknown
        lows, highs = (pa.chunked_array([bound]) for bound in bounds[self.column])
        text = kind_of(self.column, lows.type) == "category"
        # Words such as yes and no do not sort like the truth values that they stand for.
        if lows.null_count == groups or (text and isinstance(self.values[0], bool)):
            return unknown
        (lows, given), (highs, _) = self._comparable(lows), self._comparable(highs)
        if self.relation != "in":
            nearest = lows if self.relation.startswith("<") else highs
            return _flags(pc.call_function(_COMPARE[self.relation], [nearest, given[0]]), True)
        if self.negated:
            return ~_flags(pc.and_(pc.equal(lows, highs), pc.is_in(lows, given)), False)
        within = (pc.and_(pc.less_equal(lows, one), pc.greater_equal(highs, one)) for one in given)
        return _flags(functools.reduce(pc.or_, within), True)

    def _comparable(self, values: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.Array]:
        """The column and the test's values in one type, by a conversion that keeps their order."""
        kind = kind_of(self.column, values.type)
        if self.relation == "like" and kind != "category":
            raise InputError(f"the filter uses LIKE on {self.column!r}, which does not hold text")
        if kind == "timestamp":
            zone = getattr(values.type, "tz", None)
            dtype = pa.timestamp("us", zone)
            times = [self._time(value, zone).cast(dtype) for value in self.values]
            return values.cast(dtype, safe=False), pa.concat_arrays(times)
        if kind == "category" and not all(isinstance(value, bool) for value in self.values):
            if bare := [value for value in self.values if not isinstance(value, str)]:
                raise self._mismatch("text", bare[0], f"write '{bare[0]}', in quotes")
            return texts(values), pa.array(self.values, pa.large_string())
        given = [self._number(value) for value in self.values]
        if pa.types.is_integer(values.type) and all(isinstance(value, int) for value in given):
            exact = pa.decimal128(38)  # Floats would take neighbouring identifiers for the same.
            return values.cast(exact), pa.array(given, exact)
        if not pa.types.is_floating(values.type):
            floats = numbers(values, f"the filter's column {self.column!r}")
            values = pa.chunked_array([floats])
        # In the column's precision, so that 0.1 equals what was stored for 0.1. And -0 + 0 is 0.
        with np.errstate(over="ignore"):
            plain = values.to_numpy() + 0
            rounded = np.array(given, plain.dtype).astype(float) + 0
        return pa.chunked_array([pa.array(plain.astype(float), from_pandas=True)]), pa.array(
            rounded
        )

    def _number(self, value: Value) -> int | float:
        try:
            return number(value) if isinstance(value, str) else value + 0
        except ValueError:
            raise self._mismatch("numbers", value, "give a number") from None

    def _time(self, value: Value, zone: str | None) -> pa.Array:
        """A time with no offset is on the column's clock, and so is any if the column has none."""
        try:
            time = datetime.datetime.fromisoformat(value if isinstance(value, str) else "")
        except ValueError:
            advice = "write '2024-01-31' or '2024-01-31 14:30', in quotes"
            raise self._mismatch("times", value, advice) from None
        if zone and time.tzinfo:
            return pa.array([time], pa.timestamp("us", "UTC"))
        clock = pa.array([time.replace(tzinfo=None)], pa.timestamp("us"))
        if zone is None:
            return clock
        return pc.assume_timezone(clock, zone, ambiguous="earliest", nonexistent="latest")

    def _mismatch(self, content: str, value: Value, advice: str) -> InputError:
        return InputError(
            f"the filter compares {self.column!r}, which holds {content}, with {value!r}: {advice}"
        )


@dataclass(frozen=True)
class Junction:
    """Conditions of which all must hold, or any."""

    needs: Literal["all", "any"]
    parts: tuple["Condition", ...]

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return list(dict.fromkeys(name for part in self.parts for name in part.columns))

    def holds(self, table: pa.Table) -> Array:
        """Which rows pass."""
        return functools.reduce(_JOIN[self.needs], (part.holds(table) for part in self.parts))

    def may_hold(self, bounds: Bounds, groups: int) -> Array:
        """Which groups may have a row that passes."""
        each = (part.may_hold(bounds, groups) for part in self.parts)
        return functools.reduce(_JOIN[self.needs], each)


Condition = Test | Junction

_JOIN = {"all": operator.and_, "any": operator.or_}


def number(text: str) -> int | float:
    """The number that a text spells, as an integer if a column of integers could hold it."""
    digits = text.removeprefix("-")
    return int(text) if digits.isdecimal() and len(digits) <= 20 else float(text)


def _flags(passed: pa.ChunkedArray, unknown: bool) -> Array:
    return np.asarray(passed.fill_null(unknown).to_numpy(), bool)
