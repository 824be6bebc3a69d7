"""Decompress and decode a file, and split its text into cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import chardet
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from itl_dist._util.errors import InputError
from itl_dist._util.locations import explained
from itl_dist.data.sources.listing import File

MAX_ROW_CHARS = 2**23
SAMPLE_BYTES = 2**23

# Left to choose among all encodings, chardet reads the £5 of Windows-1252 as Ł5.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive: export the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook: export the sheet as CSV",
    b"PAR1": "Parquet, among files that are not: name one kind with a glob, such as '*.csv'",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"ARROW1": "an Arrow file: save it as Parquet",
}
SPARK_HINT = """. If Spark wrote the file, export it with .option("escape", '"'), or as Parquet"""


def line_error(file: File, line: int, cause: str) -> InputError:
    """An error that names a line of a file."""
    return InputError(f"{file.name}, line {line:,}: {cause}")


@contextmanager
def open_text(file: File, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """The file's text. Bytes that cannot be decoded are kept, for `parse_rows` to name the line."""
    with explained(file.name), file.open(block_size=SAMPLE_BYTES) as handle:
        start = handle.read(8)
        handle.seek(0)
        if other := [what for mark, what in _NOT_TEXT.items() if start.startswith(mark)]:
            raise InputError(f"{file.name} is {other[0]}")
        codec = next((name for mark, name in _COMPRESSIONS.items() if start.startswith(mark)), None)
        stream = io.BufferedReader(pa.input_stream(handle, codec), SAMPLE_BYTES)
        try:
            encoding = encoding or _encoding(file, stream.peek())
            yield io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        except (OSError, UnicodeError) as error:
            if isinstance(error, OSError) and (codec is None or error.errno):
                raise
            raise InputError(f"{file.name} is cut short or damaged: {error}") from None


def _encoding(file: File, sample: bytes) -> str:
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=SAMPLE_BYTES)["encoding"]
    name = codecs.lookup("utf-8" if found in (None, "ascii") else str(found)).name
    if name == "cp1252" and re.search(rb"\xc3[\x80-\xbf]", sample):  # An accented letter in UTF-8.
        raise InputError(f"{file.name} mixes UTF-8 and other text: save it again in one encoding")
    return name


def parse_rows(
    file: File, text: IO[str], separator: str, first_line: int, ahead: str = ""
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row's first line, its last line and its cells. ``ahead`` was read from ``text`` already.

    Python's parser is slower than Arrow's, but it counts lines, allows spaces around quotes, and
    refuses a quote that is never closed.
    """
    padding = re.compile(rf'(?<![^ {re.escape(separator)}]")" +(?={re.escape(separator)}|$)')
    start, row_chars, hint = first_line, 0, ""

    def lines() -> Iterator[str]:
        nonlocal row_chars, hint
        rest = iter(lambda: text.readline(MAX_ROW_CHARS + 1), "")
        for line in itertools.chain(io.StringIO(ahead), rest):
            line.encode()  # Raises an error if some bytes could not be decoded.
            row_chars += len(line)
            hint = SPARK_HINT if '\\"' in line else hint
            if row_chars > MAX_ROW_CHARS:
                cause = f"the row is longer than the limit of {MAX_ROW_CHARS:,} characters"
                raise line_error(file, start, f"{cause}, or a quote is never closed{hint}")
            yield padding.sub('"', line) if '" ' in line and separator != " " else line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    reader = csv.reader(
        lines(), delimiter=separator, skipinitialspace=separator != " ", strict=True
    )
    try:
        for cells in reader:
            yield start, first_line + reader.line_num - 1, cells
            start, row_chars, hint = first_line + reader.line_num, 0, ""
    except csv.Error:
        cause = f"a quote is never closed, or is inside a quoted cell and not doubled{hint}"
        raise line_error(file, start, cause) from None
    except UnicodeEncodeError:
        cause = "this is not text in the file's encoding: if the file is CSV, give --encoding"
        raise line_error(file, first_line + reader.line_num, cause) from None


def parse_regular(text: str, separator: str, width: int) -> list[pa.Array] | None:
    """The columns of text that follows RFC 4180 strictly, or None if it needs `parse_rows`."""
    names, edge = [str(j) for j in range(width)], rf"\x{ord(separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{edge}][^{edge}]*)?)'
    regular = rf"^{cell}(?:[{edge}]{cell})*$"
    if len(text) - text.rfind("\n", 0, -1) > MAX_ROW_CHARS:  # The last line may not be whole.
        return None
    with suppress(ValueError):
        data = text.encode()
        # Arrow alone would let a stray quote swallow the rows below it.
        if '"' in text and not pc.match_substring_regex(data, regular).as_py():
            return None
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return [column.combine_chunks() for column in table.columns]
    return None
