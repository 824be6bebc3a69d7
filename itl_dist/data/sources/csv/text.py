"""A file's bytes as UTF-8, cut into chunks of whole rows that know their line numbers."""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import chardet
import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import explained
from itl_dist.data.sources.listing import File

CHUNK_BYTES = 2**21
MAX_ROW_BYTES = 2**23
BACKSLASHES = (
    'a quote inside a cell is written as \\", as Spark does, and not as "": '
    """export the file with .option("escape", '"'), or as Parquet"""
)

# Left to choose among all encodings, a detector reads the £5 of Windows-1252 as Ł5.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 512
_COMPRESSIONS = {
    "application/gzip": "gzip",
    "application/x-bzip2": "bz2",
    "application/zstd": "zstd",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive: export the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook: export the sheet as CSV",
    b"PAR1": "Parquet, among files that are not: name one kind with a glob, such as '*.csv'",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"ARROW1": "an Arrow file: save it as Parquet",
}


@dataclass(frozen=True)
class TextChunk:
    """Whole rows of a file, the first of them on ``line``."""

    file: File
    line: int
    data: bytes

    def place(self, offset: int = 0) -> str:
        """The file and line of a byte, for a message."""
        return f"{self.file.name}, line {self.line + count_lines(self.data[:offset]):,}"

    def after(self, offset: int) -> "TextChunk":
        """The rows from this byte on."""
        return TextChunk(self.file, self.line + count_lines(self.data[:offset]), self.data[offset:])


class Syntax:
    """Where rows end in RFC 4180 text, so that threads can parse chunks of them at once.

    A quote counts only at the start of a cell.
    """

    def __init__(self, separator: str) -> None:
        self.separator = separator.encode()
        edge = re.escape(self.separator) + rb"\r\n"
        pad = b"" if separator == " " else b" *+"
        quoted = rb'"(?:[^"]++|"")*+"'
        cell = rb'(?:%s%s|(?!%s"))[^%s]*+' % (pad, quoted, pad, edge)
        row = rb"%s(?:%s%s)*+" % (cell, re.escape(self.separator), cell)
        self._rows = re.compile(rb"(?:%s(?:\r?\n|\r(?!\Z)))*+" % row)
        self._closing = re.compile(rb'[^ "%s]"(?=[%s])' % (edge, edge))
        self._cell_end = re.compile(rb" *+(?:[%s]|\Z)" % edge)
        self._padded = re.compile(rb"(?<![^%s])%s(%s)" % (edge, pad, quoted))

    def whole_rows(self, data: bytes) -> int:
        """The length of the rows that surely end within ``data``."""
        quote = data.rfind(b'"')
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if quote < 0:
            return end
        # After a closing quote the text is outside quotes, whatever came before: skip to one.
        if closing := self._closing.search(data, max(min(quote, end) - 2**14, 0), end):
            rest = self._rows.match(data, closing.end())
            if rest and rest[0]:
                return rest.end()
        rows = self._rows.match(data)
        return rows.end() if rows else 0

    def rows(self, data: bytes) -> Iterator[tuple[int, int, list[str]]]:
        """Each row's first byte, the byte after it and its cells, up to an unclosed quote. Slow."""
        lines = data[: self.whole_rows(data + b"\n")].splitlines(keepends=True)
        offsets = [0, *itertools.accumulate(map(len, lines))]
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES + CHUNK_BYTES * 16))
        separator, start = self.separator.decode(), 0
        reader = csv.reader(
            map(bytes.decode, lines), delimiter=separator, skipinitialspace=separator != " "
        )
        for cells in reader:
            if cells:
                yield start, offsets[reader.line_num], [cell.strip() for cell in cells]
            start = offsets[reader.line_num]

    def long_row(self, data: bytes) -> int | None:
        """The first byte of the first row that is over the limit, if any is."""
        start = 0
        while len(data) - start > MAX_ROW_BYTES + len(b"\r\n"):
            if not (length := self.whole_rows(data[start : start + MAX_ROW_BYTES + 2])):
                return start
            start += length
        return None

    def backslash_quote(self, data: bytes) -> int | None:
        """The first byte of the first cell that goes on after its closing quote, written \\"."""
        for cell in self._padded.finditer(data) if b'\\"' in data else ():
            if cell[1].endswith(b'\\"') and not self._cell_end.match(data, cell.end()):
                return cell.start()
        return None

    def unpadded(self, data: bytes) -> bytes:
        """The text without spaces before opening quotes, which Arrow would take for content."""
        if b'"' not in data or b" " not in data:
            return data
        codes = np.frombuffer(data, np.uint8)
        padded = ((codes[:-1] == ord(" ")) & (codes[1:] == ord('"'))).any()
        return self._padded.sub(rb"\1", data) if padded else data


def backslash_hint(row: bytes) -> str:
    """The likely cause of a malformed row, to end a message with, if its first line shows it."""
    return f"; it may be that {BACKSLASHES}" if re.match(rb'[^\r\n]*\\"', row) else ""


def count_lines(data: bytes) -> int:
    """The number of line ends of any kind."""
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == ord("\n")
    if b"\r" in data:
        returns = codes == ord("\r")
        returns[:-1] &= ~feeds[1:]
        feeds |= returns
    return int(np.count_nonzero(feeds))


class Text:
    """The content of a file. Its ``encoding`` is None for as long as it reads as ASCII."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self.encoding = file, encoding

    def utf8(self, size: int) -> Iterator[bytes]:
        """The text in UTF-8 with no byte order mark, cut anywhere between characters."""
        decoder, first = None, True
        for raw, following in itertools.pairwise(itertools.chain(self._decompressed(size), [b""])):
            if first:
                self._check_start(raw)
            if self.encoding is None and not raw.isascii():
                # Only the first such word decides, so that a file of two encodings is refused.
                word = re.findall(rb"\A[\0-\x7f]*+([\x80-\xff]+)", raw + following[:4])[0]
                self.encoding = _detect(b" %s " % word)[0]
            if self.encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                if not (self.encoding == "utf-8" and raw.isascii() and not decoder.getstate()[0]):
                    try:
                        raw = decoder.decode(raw, final=not raw).encode()
                    except UnicodeError as error:
                        raise self._undecodable(error, size) from None
            yield raw.removeprefix(codecs.BOM_UTF8) if first else raw
            first = False

    def chunks(self, syntax: Syntax, size: int) -> Iterator[TextChunk]:
        """The whole text, in chunks of about ``size`` bytes."""
        rest = TextChunk(self.file, 1, b"")
        for decoded in self.utf8(size):
            data = rest.data + decoded
            whole, end = TextChunk(self.file, rest.line, data), syntax.whole_rows(data)
            if (start := syntax.backslash_quote(data[:end])) is not None:
                raise InputError(f"{whole.place(start)}: {BACKSLASHES}")
            if (start := syntax.long_row(data)) is not None:
                raise InputError(
                    f"{whole.place(start)}: the row is longer than the limit of "
                    f"{MAX_ROW_BYTES >> 20} MiB, or a quote in it is never closed"
                    + backslash_hint(data[start:])
                )
            chunk = TextChunk(self.file, rest.line, data[:end])
            rest = TextChunk(self.file, rest.line + count_lines(chunk.data), data[end:])
            if end:
                yield chunk
        if rest.data:
            last = TextChunk(self.file, rest.line, rest.data + b"\n")
            if (end := syntax.whole_rows(last.data)) < len(last.data):
                hint = backslash_hint(last.data[end:])
                raise InputError(f"{last.place(end)}: a quote is never closed{hint}")
            if (start := syntax.backslash_quote(last.data)) is not None:
                raise InputError(f"{last.place(start)}: {BACKSLASHES}")
            yield last

    def _decompressed(self, size: int) -> Iterator[bytes]:
        """The bytes after decompression, ending with an empty read."""
        with explained(self.file.name), self.file.open(block_size=size) as handle:
            codec = _COMPRESSIONS.get(_detect(handle.read(_SAMPLE_BYTES))[1])
            handle.seek(0)
            stream = pa.CompressedInputStream(handle, codec) if codec else handle
            while True:
                try:
                    raw = stream.read(size)
                except OSError as error:
                    if codec is None or error.errno:
                        raise
                    raise InputError(f"{self.file.name} is cut short or damaged: {error}") from None
                yield raw
                if not raw:
                    return

    def _check_start(self, start: bytes) -> None:
        for mark, what in _NOT_TEXT.items():
            if start.startswith(mark):
                raise InputError(f"{self.file.name} is {what}")
        found, _ = _detect(start[:_SAMPLE_BYTES])
        if found in ("utf-8-sig", "utf-16", "utf-32"):  # A byte order mark overrules the option.
            self.encoding = found.removesuffix("-sig")
        elif not (self.encoding or found) and re.match(rb"[^\r\n]*[\0-\x08]", start):
            # Exports from databases can have control characters in cells, but not in the header.
            raise InputError(
                f"{self.file.name} is neither text, Parquet nor zarr, or needs --encoding"
            )
        elif found in ("utf-16-le", "utf-16-be"):
            self.encoding = self.encoding or found

    def _undecodable(self, error: UnicodeError, size: int) -> InputError:
        """The error with its line, for which the file is read again."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")("replace")
        line = 1
        for raw in self._decompressed(size):
            before, broken, _ = decoder.decode(raw, final=not raw).partition("\ufffd")
            line += count_lines(before.encode())
            if broken:
                break
        return InputError(
            f"{self.file.name}, line {line:,}: the text is not {self.encoding} "
            f"({getattr(error, 'reason', error)}): name its encoding with --encoding"
        )


def _detect(sample: bytes) -> tuple[str | None, str]:
    """The encoding of some bytes, or None if they are not text, and their media type."""
    found = chardet.detect(sample, include_encodings=_ENCODINGS)
    encoding = found["encoding"]
    return encoding and codecs.lookup(encoding).name, found["mime_type"] or ""
