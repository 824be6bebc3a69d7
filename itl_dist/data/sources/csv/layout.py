"""Find a file's separator and header, and split its rows into columns of text."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.csv

from itl_dist._util.errors import InputError
from itl_dist.data.columns import check_column_count
from itl_dist.data.sources.csv import text
from itl_dist.data.sources.csv.text import Syntax, Text, TextChunk
from itl_dist.data.sources.listing import File
from itl_dist.data.sources.request import Dialect
from itl_dist.data.spelling import fold

SEPARATORS = "\t;|,"
"""In order of preference: a comma is the likeliest to be part of the text."""

_HEAD_ROWS = 100
_DATUM = re.compile(r"[+-]?[.,]?\d[\d.,:/ TZ+-]*([eE][+-]?\d+)?")

Row = tuple[int, int, list[str]]


@dataclass(frozen=True)
class Layout:
    """Where a file's table starts, and its column names, which are empty where it gives none."""

    file: File
    encoding: str | None
    separator: str
    header_line: int
    titled: bool
    start: int
    names: tuple[str, ...]

    @classmethod
    def detect(cls, file: File, dialect: Dialect, expected: Sequence[str]) -> "Layout | None":
        """The layout by the first rows, or None if there are none. ``expected`` names help."""
        source = Text(file, dialect.encoding)
        head = TextChunk(file, 1, _head(source))
        if not head.data.strip():
            return None
        if re.match(rb'\s*(\{\s*"|\[\s*[{\[]|<[?!a-zA-Z][^>,;]*>\s*<)', head.data):
            raise InputError(f"{file.name} looks like JSON, XML or HTML: save it as CSV or Parquet")
        hint = re.match(rb'"?sep=([ -~\t])"?[\r\n]', head.data)  # Written for Excel.
        separators = dialect.separator or (hint[1].decode() if hint else SEPARATORS)
        known = {fold(name) for name in expected}
        tables = {
            candidate: _first_rows(head, candidate, dialect.header_line) for candidate in separators
        }
        separator = max(tables, key=lambda candidate: _separator_score(tables[candidate], known))
        if not (rows := tables[separator]):
            if dialect.header_line is None and not head.data.strip(SEPARATORS.encode() + b" \r\n"):
                return None
            cause = "a quote is never closed" if dialect.header_line is None else "no header there"
            raise InputError(f"{file.name}, line {dialect.header_line or 1}: {cause}")
        check_column_count(max(len(cells) for *_, cells in rows))
        position = 0 if dialect.header_line else _find_header(rows, known)
        begin, start, cells = rows[position]
        names = [unicodedata.normalize("NFC", name) for name in cells]
        values = [name for j, name in enumerate(names) if _DATUM.fullmatch(name) and name != str(j)]
        if values and not (dialect.header_line or _count_known(names, known, True)):
            raise InputError(
                f"{head.place(begin)}: the header holds values such as {values[0]!r}: "
                "add a line of column names, or confirm this one with --header-line"
            )
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{head.place(begin)}: the column name {repeated[0]!r} is repeated")
        names = _match_row_width(names, [cells for *_, cells in rows[position + 1 :]])
        titled = position > bool(hint)
        separator = separator if len(names) > 1 or len(separators) == 1 else ","
        line = head.after(begin).line
        return cls(file, source.encoding, separator, line, titled, start, tuple(names))

    @cached_property
    def syntax(self) -> Syntax:
        """The patterns for this separator."""
        return Syntax(self.separator)

    def chunks(self, source: Text) -> Iterator[TextChunk]:
        """The rows below the header."""
        skip = self.start
        size = text.CHUNK_BYTES * min(
            1 + len(self.names) // 100, 16
        )  # Spreads the cost per column.
        for chunk in source.chunks(self.syntax, size):
            if skip < len(chunk.data):
                yield chunk.after(skip) if skip else chunk
            skip = max(skip - len(chunk.data), 0)

    def split(self, chunk: TextChunk) -> pa.Table:
        """The rows as text, null where a cell is empty, in columns named by their positions."""
        names = [str(j) for j in range(len(self.names))]
        data = self.syntax.unpadded(chunk.data)

        def skip_blank(row: pyarrow.csv.InvalidRow) -> str:
            return "error" if row.text.strip(f' \t\x1a"{self.separator}') else "skip"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=True,
                    invalid_row_handler=skip_blank,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            for start, _, cells in self.syntax.rows(chunk.data):
                if len(cells) != len(names) and any(cells):
                    raise InputError(
                        f"{chunk.place(start)}: the row has {len(cells)} "
                        f"{'cell' if len(cells) == 1 else 'cells'}, but the header on "
                        f"line {self.header_line} has {len(names)}: mend the row, or if the file "
                        "was misread, give --separator or --header-line"
                        + text.backslash_hint(chunk.data[start:])
                    ) from None
            raise InputError(f"{chunk.place()} or later: {error}") from None

    def locate(self, chunk: TextChunk, column: int, value: str) -> str:
        """The file and line of the first row that has this value in this column."""
        for start, _, cells in self.syntax.rows(chunk.data):
            if cells[column : column + 1] == [value]:
                return chunk.place(start)
        return chunk.file.name


def _head(source: Text) -> bytes:
    """The first lines, or the whole of a short file."""
    head = b""
    for decoded in source.utf8(2**16):
        head += decoded
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        if len(head) > text.MAX_ROW_BYTES and not end:
            limit = text.MAX_ROW_BYTES >> 20
            raise InputError(f"{source.file.name}, line 1: the row is over the {limit} MiB limit")
        if len(head) > text.MAX_ROW_BYTES or text.count_lines(head) > _HEAD_ROWS:
            return head[:end]
    return head


def _first_rows(head: TextChunk, separator: str, line: int | None) -> list[Row]:
    """The first rows that are not blank, from ``line`` on."""
    starts = [0, *(end.end() for end in re.finditer(rb"\r\n?|\n", head.data))] if line else [0]
    skip = starts[(line or 1) - 1] if (line or 1) <= len(starts) else len(head.data)
    rows = Syntax(separator).rows(head.data[skip:])
    filled = ((skip + start, skip + end, cells) for start, end, cells in rows if any(cells))
    return list(itertools.islice(filled, _HEAD_ROWS))


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, the widest of equals, and the number of such rows."""
    widths = Counter(len(cells) for *_, cells in rows)
    return max(widths.items(), key=lambda item: item[::-1])


def _count_known(cells: Sequence[str], known: set[str], top: bool) -> int:
    """How many expected names a row holds. Numbers are names only at the top of a file."""
    return sum(top or not _DATUM.fullmatch(name) for name in known.intersection(map(fold, cells)))


def _separator_score(rows: Sequence[Row], known: set[str]) -> tuple[int, float]:
    if not rows:
        return -1, 0
    width, count = _usual_width(rows)
    named = [_count_known(cells, known, False) for *_, cells in rows[:30] if len(cells) > 1]
    return max(named, default=0), count / len(rows) * (1 if width > 1 else 0.3)


def _find_header(rows: Sequence[Row], known: set[str]) -> int:
    """The row that has the most expected names, or else the first that is more than a title."""
    width, _ = _usual_width(rows)
    top = [cells for *_, cells in rows[:30]]
    filled = [sum(map(bool, cells)) for cells in top]
    # A row of values ends the search: no header comes after it.
    values = (k for k, cells in enumerate(top) if k and len(cells) == width and _is_data(cells))
    last = next(values, len(top))
    candidates = range(min(last + 1, len(top)))
    hits = [_count_known(top[k], known, k == 0) for k in candidates]
    if any(hits):
        return max(candidates, key=lambda k: (hits[k], len(top[k]) == width, filled[k] > 1))
    for k in candidates:
        index = not top[k][0] and all(top[k][1:])
        comment = top[k][0].startswith("#") and len(top[k]) != width
        if not comment and (index or filled[k] > max(filled) / 2):
            return k
    return 0


def _is_data(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_DATUM.fullmatch(cell)) for cell in cells) >= max(sum(map(bool, cells)), 1)


def _match_row_width(names: list[str], rows: Sequence[list[str]]) -> list[str]:
    """The header at the rows' width, if either ends in separators that the other lacks."""
    named = max(j + 1 for j, name in enumerate(names) if name)
    widths = {len(cells) for cells in rows}
    if len(widths) == 1 and min(widths) >= named and not any(any(cells[named:]) for cells in rows):
        return names[:named] + [""] * (min(widths) - named)
    return names
