"""The forms that a column of text can have, each of which converts it or refuses it."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.spelling import BOOLEANS, MISSING, NEVER_LABELS

PADDING = " \t\n\0\u00a0\u2009\u202f\u3000"
_GROUPING = " '\u00a0\u202f\u2009\u2019"
_TIME_OF_DAY = r"^(?P<hours>\d{1,2}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"


class Form(Protocol):
    """One way to read a column."""

    @property
    def name(self) -> str:
        """What the column holds, for a message."""

    def convert(self, cells: pa.Array) -> pa.Array:
        """The values. Raises `ValueError` if any cell does not have this form."""


def accepts(form: Form, cells: pa.Array) -> bool:
    """Whether every cell has the form."""
    with suppress(ValueError):
        form.convert(cells)
        return True
    return False


def first_refused(form: Form, cells: pa.Array) -> str:
    """The first of the cells that the form refuses, given that there is one."""
    while len(cells) > 1:
        half = len(cells) // 2
        cells = cells[half:] if accepts(form, cells[:half]) else cells[:half]
    return str(trimmed(cells)[0].as_py())


def trimmed(cells: pa.Array, missing: frozenset[str] = frozenset()) -> pa.Array:
    """The cells without padding, and null where they are empty or a word for ``missing``."""
    cells = pc.utf8_trim(cells, PADDING)
    absent = pc.is_in(cells, pa.array(["", *missing]))
    return pc.if_else(absent, None, cells) if absent.true_count else cells


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    """Which cells match the whole of a regular expression."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def cast(cells: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Arrow's cast. It is slow to fail on many cells, so a few are tried first."""
    cells[:100].cast(dtype)
    return cells.cast(dtype)


def number_pattern(decimal: str) -> str:
    """Numbers with this decimal mark, whose thousands may be grouped as in the West or India."""
    group = f"[{_GROUPING}{',' if decimal == '.' else '.'}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({group}\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}"
    return rf"[-+−]?(({whole})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"


@dataclass(frozen=True)
class Blank:
    """A column in which no value has been seen yet."""

    name = "no values"

    def convert(self, cells: pa.Array) -> pa.Array:
        if trimmed(cells, MISSING).null_count < len(cells):
            raise ValueError
        return pa.nulls(len(cells))


@dataclass(frozen=True)
class Categories:
    """Categories, in which the ``missing`` words stand for no value."""

    missing: frozenset[str] = NEVER_LABELS
    name = "categories"

    def convert(self, cells: pa.Array) -> pa.Array:
        coded = cells.dictionary_encode()
        labels = trimmed(coded.dictionary, self.missing)
        if pc.string_is_ascii(labels).false_count:
            composed = [text and unicodedata.normalize("NFC", text) for text in labels.to_pylist()]
            labels = pa.array(composed, pa.string())
        return labels.take(coded.indices)


@dataclass(frozen=True)
class Booleans:
    """True and false. As ``labels``, they stay as they are written, like yes and no in a frame."""

    labels: bool = False
    name = "booleans"

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = trimmed(cells, MISSING)
        word = pc.index_in(pc.ascii_lower(cells), pa.array(list(BOOLEANS)))
        if word.null_count > cells.null_count:
            raise ValueError
        return cells if self.labels else pa.array(list(BOOLEANS.values())).take(word)


@dataclass(frozen=True)
class Numbers:
    """Finite numbers with a ``decimal`` mark, or whole ones while no mark is known.

    A code such as 007 is refused, unless ``leading_zeros`` are allowed.
    """

    decimal: str | None
    leading_zeros: bool = False

    @property
    def name(self) -> str:
        return "numbers with a decimal comma" if self.decimal == "," else "numbers"

    def convert(self, cells: pa.Array) -> pa.Array:
        with suppress(ValueError):
            return self._convert_plain(cells)
        cells = trimmed(cells, MISSING)
        with suppress(ValueError):
            return self._convert_plain(cells)
        if matches(cells, number_pattern(self.decimal or ".")).false_count:
            raise ValueError
        grouping = {".": ",", ",": ".", None: ""}[self.decimal] + _GROUPING
        cells = pc.replace_substring_regex(cells, f"[{grouping}]", "")
        return self._convert_plain(pc.replace_substring(cells, "−", "-"))

    def _convert_plain(self, cells: pa.Array) -> pa.Array:
        """Cells with no padding and no grouping. Whole numbers too long for a float stay exact."""
        if self.decimal != "." and pc.match_substring(cells, ".").true_count:
            raise ValueError
        cells = pc.replace_substring(cells, ",", ".") if self.decimal == "," else cells
        values = cast(cells, pa.float64())
        largest = pc.max(pc.abs(values)).as_py() or 0
        led = cells[:0] if self.leading_zeros else cells.filter(pc.starts_with(cells, "0"))
        codes = pc.and_(pc.ascii_is_decimal(led), pc.not_equal(led, "0"))
        if codes.true_count or pc.is_finite(values).false_count:
            raise ValueError
        with suppress(ValueError):
            return cast(cells, pa.int64()) if largest >= 2**53 else values
        return values


@dataclass(frozen=True)
class TimesOfDay:
    """Times of day, as seconds since midnight, which is how other tables' times are read."""

    name = "times of day"

    def convert(self, cells: pa.Array) -> pa.Array:
        cells = trimmed(cells, MISSING)
        fields = pc.extract_regex(cells, _TIME_OF_DAY)
        if fields.null_count > cells.null_count:
            raise ValueError
        hours, minutes, seconds = (
            pc.utf8_lpad(field, 1, "0").cast(pa.float64()) for field in fields.flatten()
        )
        return pc.add(pc.multiply(pc.add(pc.multiply(hours, 60), minutes), 60), seconds)


@dataclass(frozen=True)
class Undecided:
    """Cells that several ``readings`` accept, of which later rows may rule some out.

    If the readings give different values, ``question`` asks the user which one is meant.
    """

    readings: tuple[Form, ...]
    question: str | None = None

    @property
    def name(self) -> str:
        return self.readings[0].name

    def convert(self, cells: pa.Array) -> pa.Array:
        first, *others = (reading.convert(cells) for reading in self.readings)
        if self.question is None and not all(map(first.equals, others)):
            raise ValueError
        return first
