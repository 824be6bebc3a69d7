"""Read the rows below a header in batches, as columns of text."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.errors import InputError
from itl_dist.data.sources.csv.forms import PADDING, trimmed
from itl_dist.data.sources.csv.header import Header
from itl_dist.data.sources.csv.text import (
    MAX_ROW_CHARS,
    SPARK_HINT,
    line_error,
    open_text,
    parse_regular,
    parse_rows,
)

BATCH_CHARS = 2**22


@dataclass(frozen=True)
class Batch:
    """The rows from ``line`` on, without the ``empty_rows`` that held only separators."""

    header: Header
    line: int
    columns: list[pa.Array]
    empty_rows: int

    def error(self, position: int | None, value: str, cause: str) -> InputError:
        """An error that names the line of a value in a column, for which the file is read again."""
        file = self.header.file
        if position is not None:
            with open_text(file, self.header.encoding) as text:
                _skip(text, self.line - 1)
                for line, _, cells in parse_rows(file, text, self.header.separator, self.line):
                    if "".join(cells[position : position + 1]).strip(PADDING) == value:
                        return line_error(file, line, cause)
        return InputError(f"{file.name}: {cause}")


def read_batches(header: Header) -> Iterator[Batch]:
    """The rows below the header. An empty cell is null."""
    file, separator, width = header.file, header.separator, len(header.names)
    size = BATCH_CHARS * min(1 + width // 200, 8)  # Each batch has a fixed cost for each column.
    with open_text(file, header.encoding) as text:
        _skip(text, header.line - 1)
        names = text.readline(MAX_ROW_CHARS + 1).removeprefix("\ufeff")
        line = next(parse_rows(file, text, separator, header.line, names))[1] + 1
        while lines := text.read(size) + text.readline(MAX_ROW_CHARS + 1):
            columns, last = parse_regular(lines, separator, width), line + lines.count("\n") - 1
            if columns is None:
                columns, last = _parse_irregular(header, text, line, lines)
            yield _batch(header, line, columns)
            line = last + 1
    file.guarded(lambda: None)  # Refuses a file that changed while it was read.


def _skip(text: IO[str], lines: int) -> None:
    next(itertools.islice(text, lines, lines), None)


def _parse_irregular(
    header: Header, text: IO[str], line: int, lines: str
) -> tuple[list[pa.Array], int]:
    """The columns and the last line. If ``lines`` end inside quotes, ``text`` finishes the row."""
    width, rows, end = len(header.names), [], line + lines.count("\n", 0, -1)
    for first, last, cells in parse_rows(header.file, text, header.separator, line, lines):
        if len(cells) == width:
            rows.append(cells)
        elif "".join(cells).strip(" \t\x1a"):  # DOS ends a file with the character 1A.
            cause = (
                f"the header on line {header.line} has {width} cells, but the row has "
                f"{len(cells)}: mend it, or if the file was misread, give --separator or "
                "--header-line"
            )
            spark = any(cell.endswith("\\") for cell in cells)
            raise line_error(header.file, first, cause + SPARK_HINT * spark)
        if last >= end:
            break
    return [pa.array([row[j] or None for row in rows], pa.string()) for j in range(width)], last


def _batch(header: Header, line: int, columns: list[pa.Array]) -> Batch:
    """Leave out the empty rows, and refuse values in a column that has no name."""
    rows = len(columns[0])
    gaps = (column.null_count or pc.starts_with(column, " ").true_count for column in columns)
    if len(columns) > 1 and all(gaps):
        filled = functools.reduce(pc.or_, (trimmed(column).is_valid() for column in columns))
        columns = [column.filter(filled) for column in columns]
    batch = Batch(header, line, columns, rows - len(columns[0]))
    for j, name in enumerate(header.names):
        if not name and any(header.names[:j]) and len(stray := trimmed(columns[j]).drop_null()):
            value = stray[0].as_py()
            cause = f"column {j + 1} holds {value!r}, but has no name on line {header.line}"
            raise batch.error(j, value, cause)
    return batch
