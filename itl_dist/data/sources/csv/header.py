"""Find a file's separator and its header, which may lie below a title."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from itl_dist._util.errors import InputError
from itl_dist.data.columns import check_column_count
from itl_dist.data.sources.csv.text import MAX_ROW_CHARS, line_error, open_text
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.request import Dialect
from itl_dist.data.spelling import fold

_SEPARATORS = "\t;|,"  # In order of preference: a comma is the likeliest to be part of the text.
_HEAD_ROWS = 100
_TITLE_ROWS = 30
_VALUE = re.compile(r"[+-]?[.,]?\d[\d.,:/ TZ+-]*([eE][+-]?\d+)?")

Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Header:
    """How a file is written, and its column names, which are empty where it gives none."""

    file: File
    encoding: str
    separator: str
    line: int
    below_title: bool
    names: tuple[str, ...]


def find_header(file: File, dialect: Dialect, expected: Sequence[str]) -> Header | None:
    """The header by the first rows and the ``expected`` names, or None if the file is empty."""
    first_line = dialect.header_line or 1
    with open_text(file, dialect.encoding) as text:
        lines = itertools.islice(text, first_line - 1)
        above, encoding = sum(1 for _ in lines), text.encoding
        head = (text.read(2**18) + text.readline(MAX_ROW_CHARS)).removeprefix("\ufeff")
    if re.match(r'\s*(\{\s*"|\[\s*[{\[]|<[?!a-zA-Z][^>,;]*>\s*<)', head):
        raise InputError(f"{file.name} looks like JSON, XML or HTML: save it as CSV or Parquet")
    # Exports from databases can have control characters in cells, but not in the first line.
    if re.match(r"[^\n]*[\0-\x08\udc80-\udcff]", head):
        raise InputError(f"{file.name} is neither text, Parquet nor zarr, or needs --encoding")
    if not re.search(r'[^\s;|,"]', head):
        if above:
            raise line_error(file, first_line, "no header there")
        return None
    hint = re.match(r'"?sep=([ -~\t])"?\n', head)  # Excel reads the separator from such a line.
    separators = dialect.separator or (hint[1] if hint else _SEPARATORS)
    known = {fold(name) for name in expected if name}
    tables = {separator: _first_rows(head, separator) for separator in separators}
    separator = max(tables, key=lambda candidate: _score(list(tables[candidate].values()), known))
    rows = list(tables[separator].values()) or [[head]]
    check_column_count(max(map(len, rows)))
    position = 0 if dialect.header_line else _header_position(rows, known)
    line = first_line + [*tables[separator], 0][position]
    names = [unicodedata.normalize("NFC", name) for name in rows[position]]
    values = [name for j, name in enumerate(names) if _VALUE.fullmatch(name) and name != str(j)]
    if values and not (dialect.header_line or known.intersection(map(fold, names))):
        advice = "add a line of column names, or confirm this one with --header-line"
        raise line_error(file, line, f"the header holds values such as {values[0]!r}: {advice}")
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise line_error(file, line, f"the column name {repeated[0]!r} is repeated")
    names = _match_row_width(names, rows[position + 1 :])
    separator = separator if len(names) > 1 or len(separators) == 1 else ","
    return Header(file, encoding, separator, line, position > bool(hint), tuple(names))


def _first_rows(head: str, separator: str) -> dict[int, list[str]]:
    """The first rows that are not blank, by the number of lines above each."""
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=separator != " ")
    rows: dict[int, list[str]] = {}
    above = 0
    with suppress(csv.Error):  # A cell is too long, which is reported when the rows are read.
        while len(rows) < _HEAD_ROWS and (cells := next(reader, None)) is not None:
            if any(cells := [cell.strip() for cell in cells]):
                rows[above] = cells
            above = reader.line_num
    return rows


def _usual_width(rows: Rows) -> tuple[int, int]:
    """The commonest number of cells, the widest of equals, and the number of such rows."""
    return max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])


def _count_known(cells: Sequence[str], known: set[str], at_top: bool = False) -> int:
    """How many expected names a row holds. Numbers are names only at the top of a file."""
    return sum(at_top or not _VALUE.fullmatch(name) for name in known & set(map(fold, cells)))


def _score(rows: Rows, known: set[str]) -> tuple[int, float]:
    """How well a separator splits the rows: by the names found, then by how even the rows are."""
    if not rows:
        return -1, 0
    width, count = _usual_width(rows)
    named = [_count_known(cells, known) for cells in rows[:_TITLE_ROWS] if len(cells) > 1]
    return max(named, default=0), count / len(rows) * (1 if width > 1 else 0.3)


def _header_position(rows: Rows, known: set[str]) -> int:
    """The row that has the most expected names, or else the first that is more than a title."""
    width, top = _usual_width(rows)[0], rows[:_TITLE_ROWS]
    filled = [sum(map(bool, cells)) for cells in top]
    values = [sum(bool(_VALUE.fullmatch(cell)) for cell in cells) for cells in top]
    # No header comes after a row that is mostly numbers or dates.
    data = [k for k in range(1, len(top)) if len(top[k]) == width and 2 * values[k] >= filled[k]]
    candidates = range(data[0] + 1 if data else len(top))
    hits = [_count_known(top[k], known, k == 0) for k in candidates]
    if any(hits):
        return max(candidates, key=lambda k: (hits[k], len(top[k]) == width, filled[k] > 1))
    for k in candidates:
        after_index = not top[k][0] and all(top[k][1:])
        comment = top[k][0].startswith("#") and len(top[k]) != width
        if not comment and (after_index or filled[k] > max(filled) / 2):
            return k
    return 0


def _match_row_width(names: list[str], rows: Rows) -> list[str]:
    """The header at the rows' width, if either ends in separators that the other lacks."""
    named = max(j + 1 for j, name in enumerate(names) if name)
    widths = set(map(len, rows))
    if len(widths) == 1 and min(widths) >= named and not any(any(cells[named:]) for cells in rows):
        return names[:named] + [""] * (min(widths) - named)
    return names
