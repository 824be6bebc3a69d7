"""The rows of a source that pass a filter."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.threads import ordered_map, thread_count
from itl_dist.data.columns import Kind, listing
from itl_dist.data.rows import Source
from itl_dist.data.sources.filters.condition import Condition
from itl_dist.data.sources.listing import fingerprint
from itl_dist.data.sources.ranges import RowSet, overlaps
from itl_dist.data.sources.request import ReadRequest
from itl_dist.data.sources.view import View

NO_ROWS = "the filter leaves no rows"

Passed = tuple[int, RowSet]
"""The first row of a block, and those of its rows that pass."""
Scan = Callable[[Source, list[str], Callable[[pa.Table, int], Passed]], Iterator[Passed]]

_TESTED_ROWS = 2**18
_READ_CELLS = 2**22
"""Cells that are read at once, so that memory stays bounded however few of their rows pass."""


def scan_here(
    source: Source, columns: list[str], test: Callable[[pa.Table, int], Passed]
) -> Iterator[Passed]:
    """A `Scan` on this process's threads."""

    def block(start: int) -> Passed:
        return test(source.reader(start, min(start + _TESTED_ROWS, source.rows), columns)(), start)

    return ordered_map(block, range(0, source.rows, _TESTED_ROWS), thread_count(None))


@dataclass(frozen=True)
class Filtered:
    """A `Source` of the rows that pass. ``scan`` tests them when they are first counted or read.

    The condition sees the column ``origins[name]`` as ``name``, as a `View` would give it.
    """

    source: Source
    condition: Condition
    origins: Mapping[str, str]
    types: Mapping[str, Kind]
    missing: tuple[str, ...]
    scan: Scan = scan_here

    @classmethod
    def under(cls, view: View, condition: Condition) -> "Filtered":
        """Filter a view's source. Refuses a condition that does not suit its columns."""
        names = {view.origins[name]: name for name in view.columns}
        origins = ReadRequest(where=condition).tested(list(names))
        if absent := [name for name in condition.columns if name not in origins]:
            raise InputError(
                f"the filter names no column {absent[0]!r}; the data has: {listing(list(names))}"
            )
        types = {
            name: view.types[names[origin]]
            for name, origin in origins.items()
            if names[origin] in view.types
        }
        filtered = cls(view.source, condition, origins, types, view.missing)
        condition.holds(filtered._tested.reader(0, 0, condition.columns)())
        return filtered

    @property
    def rows(self) -> int:
        if not self.count:
            raise InputError(NO_ROWS)
        return self.count

    @property
    def count(self) -> int:
        """The number of rows that pass, which may be zero."""
        return self._firsts[-1]

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return fingerprint((), self.source.fingerprint, self.condition)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        step, parts = max(_READ_CELLS // max(len(columns), 1), 1), []
        for k, low, high in overlaps(self._firsts, start, stop):
            first, passed = self._blocks[k]
            wanted = first + passed.positions()[low:high]
            cuts = np.flatnonzero(np.diff((wanted - wanted[0]) // step)) + 1
            for rows in np.split(wanted, cuts):
                read = self.source.reader(int(rows[0]), int(rows[-1]) + 1, columns)
                parts.append((read, RowSet.at(rows - rows[0])))
        return functools.partial(_read, parts) if parts else self.source.reader(0, 0, columns)

    @property
    def _tested(self) -> View:
        return View(self.source, self.origins, self.types, self.missing)

    @functools.cached_property
    def _blocks(self) -> list[Passed]:
        test = functools.partial(_test, self.condition)
        return list(self.scan(self._tested, self.condition.columns, test))

    @functools.cached_property
    def _firsts(self) -> list[int]:
        return [0, *itertools.accumulate(passed.count for _, passed in self._blocks)]


def _test(condition: Condition, table: pa.Table, start: int) -> Passed:
    return start, RowSet.of(condition.holds(table))


def _read(parts: Sequence[tuple[Callable[[], pa.Table], RowSet]]) -> pa.Table:
    return pa.concat_tables([rows.take(read()) for read, rows in parts])
