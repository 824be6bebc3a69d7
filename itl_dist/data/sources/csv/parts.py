"""Convert one chunk of a file, and write it to the staging folder."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist.data.sources.csv.forms import Blank, Categories, Equivalent, Form, Numbers, without
from itl_dist.data.sources.csv.layout import Layout
from itl_dist.data.sources.csv.text import TextChunk
from itl_dist.data.sources.request import as_written
from itl_dist.data.sources.staged import write_part

_EMPTY = frozenset([""])
_TOTAL = re.compile(rb"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """What is known of a staged chunk.

    ``whole`` says that the target has no fraction. If the last row is labelled as a total,
    ``total`` holds its place and its numbers.
    """

    rows: int
    empty_rows: int
    forms: Mapping[str, Form]
    schema: pa.Schema
    sums: dict[str, float]
    whole: bool
    total: tuple[str, dict[str, float]] | None

    def holds_for(self, forms: Mapping[str, Form]) -> bool:
        """Whether these newer forms would give the same values."""
        return all(_same(old, forms[name]) for name, old in self.forms.items())


def _same(old: Form, new: Form) -> bool:
    if isinstance(old, Blank):
        return not isinstance(new, Categories)
    if isinstance(old, Numbers) and isinstance(new, Numbers):
        return old.decimal in (None, new.decimal)
    return old == new or (isinstance(old, Equivalent) and new in old.readings)


@dataclass(frozen=True)
class CsvFile:
    """A file's layout, and the position in it of each column that is read.

    ``constants`` holds the columns that the names of the file's folders give.
    """

    layout: Layout
    positions: Mapping[str, int]
    constants: Mapping[str, str | None]
    missing: frozenset[str]
    target: str | None

    def cells(self, chunk: TextChunk) -> tuple[dict[str, pa.Array], int]:
        """The text of the chunk's columns, and the count of the empty rows that are left out."""
        table = self.layout.split(chunk)
        columns = [
            column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for column in table.columns
        ]
        gaps = (column.null_count or pc.starts_with(column, " ").true_count for column in columns)
        if len(columns) > 1 and all(gaps):
            filled = pa.repeat(False, len(table))
            for column in columns:
                filled = pc.or_(filled, without(column, _EMPTY).is_valid())
            columns = [column.filter(filled) for column in columns]
        names, rows = self.layout.names, len(columns[0])
        for j in range(next(j for j, name in enumerate(names) if name), len(names)):
            if not names[j] and len(stray := without(columns[j], _EMPTY).drop_null()):
                value = stray[0].as_py()
                raise InputError(
                    f"{self.layout.locate(chunk, j, value)}: column {j + 1} holds {value!r}, "
                    f"but has no name on line {self.layout.header_line}"
                )
        cells = {name: columns[j] for name, j in self.positions.items()}
        for name, value in self.constants.items():
            cells[name] = pa.repeat(pa.scalar(value, pa.string()), rows)
        for name in cells if self.missing else ():
            if not name.startswith(as_written("")):
                cells[name] = without(cells[name], self.missing | _EMPTY)
        return cells, len(table) - rows

    def place(self, chunk: TextChunk, name: str, value: str) -> str:
        """Where a value of a column is, for a message."""
        return self.layout.locate(chunk, self.positions.get(name, -1), value)

    def stage(self, chunk: TextChunk, forms: Mapping[str, Form], location: str) -> Part | list[str]:
        """Write the chunk's values, or else name the columns whose forms refuse them."""
        cells, empty_rows = self.cells(chunk)
        values, refused = dict(cells), []
        for name, form in forms.items():
            try:
                values[name] = form.convert(cells[name])
            except ValueError:
                refused.append(name)
        if refused:
            return refused
        table = pa.table(values)
        write_part(table, location)
        numeric = {name: column for name, column in values.items() if column.type == pa.float64()}
        sums = {name: pc.sum(column, min_count=0).as_py() for name, column in numeric.items()}
        whole = self.target not in numeric or _is_whole(numeric[self.target])
        total = self._total(chunk, numeric) if len(table) else None
        return Part(len(table), empty_rows, forms, table.schema, sums, whole, total)

    def _total(
        self, chunk: TextChunk, numeric: Mapping[str, pa.Array]
    ) -> tuple[str, dict[str, float]] | None:
        padding = b' \t\r\n"' + self.layout.syntax.separator
        line = chunk.data[-(2**14) :].rstrip(padding).splitlines()[-1:]
        label = b"".join(line).lstrip(padding).split(self.layout.syntax.separator)[0]
        if not _TOTAL.fullmatch(label.rstrip(padding)):
            return None
        last = {name: values[-1].as_py() for name, values in numeric.items()}
        return chunk.place(chunk.data.rfind(line[0])), {
            name: value for name, value in last.items() if value
        }


def _is_whole(values: pa.Array) -> bool:
    extremes = pc.min_max(values).as_py().values()
    exact = all(abs(extreme or 0) <= 2**53 for extreme in extremes)
    return exact and not pc.not_equal(pc.floor(values), values).true_count


def refuse_total(parts: list[Part]) -> None:
    """Refuse a file whose last row is labelled as a total, and is the sum of the rest."""
    parts = [part for part in parts if part.rows]
    if sum(part.rows for part in parts) > 2 and parts[-1].total:
        place, last = parts[-1].total
        for name, value in last.items():
            above = sum(part.sums.get(name, 0) for part in parts) - value
            if math.isclose(above, value, rel_tol=1e-3):
                raise InputError(f"{place}: the last row holds the totals of the rest: delete it")
