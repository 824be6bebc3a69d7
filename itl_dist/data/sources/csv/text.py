"""A file's bytes as UTF-8, cut into blocks of whole rows that know their line numbers."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import explained
from itl_dist.data.sources.listing import File

BLOCK_BYTES = 2**21
MAX_ROW_BYTES = 2**23

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh\d1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive: export the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook: export the sheet as CSV",
    b"PAR1": "Parquet, among files that are not: name one kind with a glob, such as '*.csv'",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"ARROW1": "an Arrow file: save it as Parquet",
}


@dataclass(frozen=True)
class TextBlock:
    """Whole rows of a file, the first of them on ``line``."""

    file: File
    line: int
    data: bytes

    def place(self, offset: int = 0) -> str:
        """The file and line of a byte, for a message."""
        return f"{self.file.name}, line {self.line + count_lines(self.data[:offset]):,}"

    def after(self, offset: int) -> "TextBlock":
        """The rows from this byte on."""
        return TextBlock(self.file, self.line + count_lines(self.data[:offset]), self.data[offset:])


class Syntax:
    """The rows and cells of RFC 4180 text, in which a quote counts only at the start of a cell."""

    def __init__(self, separator: str) -> None:
        self.separator = separator.encode()
        edge = re.escape(self.separator) + rb"\r\n"
        pad = b"" if separator == " " else b" *+"
        quoted = rb'"(?:[^"]++|"")*+"'
        cell = rb'(?:%s%s|(?!%s"))[^%s]*+' % (pad, quoted, pad, edge)
        row = rb"%s(?:%s%s)*+" % (cell, re.escape(self.separator), cell)
        self._cell = re.compile(rb"(?:%s(%s))?([^%s]*+)" % (pad, quoted, edge))
        self._row = re.compile(rb"(%s)(?:\r\n?|\n|\Z)" % row)
        self._rows = re.compile(rb"(?:%s(?:\r?\n|\r(?!\Z)))*+" % row)
        self._closing = re.compile(rb'[^ "%s]"(?=[%s])' % (edge, edge))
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
        start = 0
        while start < len(data) and (row := self._row.match(data, start)):
            if row[1]:
                yield start, row.end(), self.cells(row[1])
            start = row.end()

    def cells(self, row: bytes) -> list[str]:
        """The cells of one row, unquoted and trimmed."""
        if b'"' not in row:
            return [cell.strip() for cell in row.decode().split(self.separator.decode())]
        cells, start = [], 0
        while start <= len(row) and (cell := self._cell.match(row, start)):
            cells.append(((cell[1] or b"")[1:-1].replace(b'""', b'"') + cell[2]).decode().strip())
            start = cell.end() + 1
        return cells

    def unpadded(self, data: bytes) -> bytes:
        """The text without spaces before opening quotes, which Arrow would take for content."""
        if b'"' not in data or b" " not in data:
            return data
        codes = np.frombuffer(data, np.uint8)
        padded = ((codes[:-1] == ord(" ")) & (codes[1:] == ord('"'))).any()
        return self._padded.sub(rb"\1", data) if padded else data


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

    def chunks(self, size: int) -> Iterator[bytes]:
        """The text in UTF-8 with no byte order mark, cut anywhere between characters."""
        decoder, first = None, True
        for raw in self._unpacked(size):
            if first:
                self._recognise(raw)
            if self.encoding is None and not raw.isascii():
                self.encoding = "utf-8" if _is_utf8(raw, len(raw) < size) else "cp1252"
            if self.encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                if not (self.encoding == "utf-8" and raw.isascii() and not decoder.getstate()[0]):
                    try:
                        raw = decoder.decode(raw, final=not raw).encode()
                    except UnicodeError as error:
                        raise self._undecodable(error, size) from None
            yield raw.removeprefix(codecs.BOM_UTF8) if first else raw
            first = False

    def blocks(self, syntax: Syntax, size: int) -> Iterator[TextBlock]:
        """The whole text, in blocks of about ``size`` bytes."""
        rest = TextBlock(self.file, 1, b"")
        for chunk in self.chunks(size):
            data = rest.data + chunk
            end = syntax.whole_rows(data)
            block = TextBlock(self.file, rest.line, data[:end])
            rest = TextBlock(self.file, rest.line + count_lines(block.data), data[end:])
            if end:
                yield block
            if len(rest.data) > MAX_ROW_BYTES:
                raise InputError(
                    f"{rest.place()}: the row is longer than the limit of "
                    f"{MAX_ROW_BYTES >> 20} MiB, or a quote in it is never closed"
                )
        if rest.data:
            last = TextBlock(self.file, rest.line, rest.data + b"\n")
            if (end := syntax.whole_rows(last.data)) < len(last.data):
                raise InputError(f"{last.place(end)}: a quote is never closed")
            yield last

    def _unpacked(self, size: int) -> Iterator[bytes]:
        """The bytes after decompression, ending with an empty chunk."""
        with explained(self.file.name), self.file.open(block_size=size) as handle:
            start = handle.read(8)
            handle.seek(0)
            codec = next((it for mark, it in _COMPRESSIONS.items() if re.match(mark, start)), None)
            stream = pa.CompressedInputStream(handle, codec) if codec else handle
            while True:
                try:
                    chunk = stream.read(size)
                except OSError as error:
                    if codec is None or error.errno:
                        raise
                    raise InputError(f"{self.file.name} is cut short or damaged: {error}") from None
                yield chunk
                if not chunk:
                    return

    def _recognise(self, start: bytes) -> None:
        for mark, what in _NOT_TEXT.items():
            if start.startswith(mark):
                raise InputError(f"{self.file.name} is {what}")
        marked = next((it for mark, it in _MARKS.items() if start.startswith(mark)), None)
        self.encoding = marked or self.encoding
        head = start[:400]
        if self.encoding is None and b"\0" in head[:100]:
            even, odd = head[::2].count(0), head[1::2].count(0)
            if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 50:
                self.encoding = "utf-16-be" if even > odd else "utf-16-le"
            elif re.search(rb"[\x01-\x08\x0e-\x19]", head):
                raise InputError(f"{self.file.name} is neither text, Parquet nor zarr")

    def _undecodable(self, error: UnicodeError, size: int) -> InputError:
        """The error with its line, for which the file is read again."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")("replace")
        line = 1
        for raw in self._unpacked(size):
            before, broken, _ = decoder.decode(raw, final=not raw).partition("\ufffd")
            line += count_lines(before.encode())
            if broken:
                break
        return InputError(
            f"{self.file.name}, line {line:,}: the text is not {self.encoding} "
            f"({getattr(error, 'reason', error)}): name its encoding with --encoding"
        )


def _is_utf8(raw: bytes, last: bool) -> bool:
    """Whether the bytes are UTF-8, or begin as UTF-8 and so are a mixture that must be refused."""
    try:
        codecs.utf_8_decode(raw, "strict", last)
    except UnicodeDecodeError as error:
        return not raw[: error.start].isascii()
    return True
