"""The forms that a column of text can have, each of which converts it or refuses it."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.spelling import BOOLEANS, MISSING, NEVER_LABELS

_SPACES = " '\u00a0\u202f\u2009\u2019"
_TIME_OF_DAY = r"^(?P<hours>\d{1,2}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"


class Form(Protocol):
    """One way to read a column."""

    @property
    def name(self) -> str:
        """What the column holds, for a message."""

    def convert(self, cells: pa.Array) -> pa.Array:
        """The values. Raises `ValueError` if any cell does not have this form."""


def content(cells: pa.Array) -> bytes:
    """All of the cells' bytes, which are much quicker to search than the cells one by one."""
    if not len(cells):
        return b""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32)[cells.offset :]
    return bytes(data[bounds[0] : bounds[len(cells)]]) if data else b""


def without(cells: pa.Array, words: frozenset[str]) -> pa.Array:
    """The cells, trimmed, and null where they hold one of the words."""
    raw = content(cells)
    if not raw.isascii() or any(space in raw for space in (b" ", b"\t", b"\n", b"\r", b"\0")):
        cells = pc.utf8_trim_whitespace(pc.utf8_rtrim(cells, "\0") if b"\0" in raw else cells)
    elif not any(word.encode()[:1] in raw and word.encode() in raw for word in words if word):
        return cells
    absent = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Which cells match the whole of a regular expression."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def number_pattern(decimal: str) -> str:
    """Numbers with this decimal mark, whose thousands may be grouped as in the West or India."""
    group = f"[{_SPACES}{',' if decimal == '.' else '.'}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"[-+−]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Blank:
    """A column in which no value has been seen yet."""

    name = "no values"

    def convert(self, cells: pa.Array) -> pa.Array:
        if without(cells, MISSING).null_count < len(cells):
            raise ValueError
        return pa.nulls(len(cells))


@dataclass(frozen=True)
class Categories:
    """Categories, in which the ``missing`` words stand for no value."""

    missing: frozenset[str] = NEVER_LABELS
    name = "categories"

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = without(cells, self.missing)
        if content(cells).isascii():
            return cells
        coded = cells.dictionary_encode()
        composed = [unicodedata.normalize("NFC", label) for label in coded.dictionary.to_pylist()]
        return pa.array(composed, pa.string()).take(coded.indices)


@dataclass(frozen=True)
class Booleans:
    """True and false. As ``labels``, they stay as they are written, like yes and no in a frame."""

    labels: bool = False
    name = "booleans"

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = without(cells, MISSING)
        word = pc.index_in(pc.ascii_lower(cells), pa.array(list(BOOLEANS)))
        if word.null_count > cells.null_count:
            raise ValueError
        return cells if self.labels else pa.array(list(BOOLEANS.values())).take(word)


@dataclass(frozen=True)
class Numbers:
    """Finite numbers with a ``decimal`` mark, or whole ones while no mark is known.

    Unless it is ``settled`` that they are numbers, a code such as 007 is refused.
    """

    decimal: str | None
    settled: bool = False

    @property
    def name(self) -> str:
        return "numbers with a decimal comma" if self.decimal == "," else "numbers"

    def convert(self, cells: pa.Array) -> pa.Array:
        plain = b"0123456789+-eE" + (self.decimal or "").encode()
        if not content(cells).translate(None, plain):
            with suppress(ValueError):  # A dash or a dot alone is missing.
                return self._cast(cells)
        cells = without(cells, MISSING)
        if content(cells).translate(None, plain):
            undecided = self.decimal is None and any(
                mark in content(cells) for mark in (b".", b",")
            )
            if undecided or matches(cells, number_pattern(self.decimal or ".")).false_count:
                raise ValueError
            grouping = f"[{_SPACES}{'.' if self.decimal == ',' else ','}]"
            cells = pc.replace_substring(pc.replace_substring_regex(cells, grouping, ""), "−", "-")
        return self._cast(cells)

    def _cast(self, cells: pa.Array) -> pa.Array:
        if self.decimal == ",":
            cells = pc.replace_substring(cells, ",", ".")
        values = cells.cast(pa.float64())
        if pc.is_inf(values).true_count:
            raise ValueError
        if not self.settled and (zeros := pc.starts_with(cells, "0")).true_count:
            led = cells.filter(pc.and_(zeros, pc.greater(pc.binary_length(cells), 1)))
            if pc.ascii_is_decimal(led).true_count:
                raise ValueError
        return values


@dataclass(frozen=True)
class TimesOfDay:
    """Times of day, as seconds since midnight, which is how other tables' times are read."""

    name = "times of day"

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = without(cells, MISSING)
        parts = pc.extract_regex(cells, _TIME_OF_DAY)
        if parts.null_count > cells.null_count:
            raise ValueError
        hours, minutes, seconds = (
            pc.utf8_lpad(part, 1, "0").cast(pa.float64()) for part in parts.flatten()
        )
        return pc.add(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), 60), seconds)


@dataclass(frozen=True)
class Equivalent:
    """Cells such as 01/01/2024, on which all ``readings`` that are still possible agree."""

    readings: tuple[Form, ...]
    name = "dates"

    def convert(self, cells: pa.Array) -> pa.Array:
        first, *others = (reading.convert(cells) for reading in self.readings)
        if not all(first.equals(other) for other in others):
            raise ValueError
        return first


@dataclass(frozen=True)
class Ambiguous:
    """Cells that all ``readings`` accept, to different effect. Later rows may rule some out."""

    readings: tuple[Form, ...]
    example: str
    question: str

    @property
    def name(self) -> str:
        return self.readings[0].name

    def convert(self, cells: pa.Array) -> pa.Array:
        for reading in self.readings:
            reading.convert(cells)
        return pa.nulls(len(cells))


def accepts(form: Form, cells: pa.Array) -> bool:
    """Whether every cell has the form."""
    try:
        form.convert(cells)
    except ValueError:
        return False
    return True


def first_refused(form: Form, cells: pa.Array) -> str:
    """The first of the cells that the form refuses, given that there is one."""
    while len(cells) > 1:
        half = len(cells) // 2
        cells = cells[half:] if accepts(form, cells[:half]) else cells[:half]
    return str(cells[0].as_py()).strip()
