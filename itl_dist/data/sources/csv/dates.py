"""Dates and times, which are rewritten in ISO 8601 for Arrow to check and convert."""

from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.sources.csv.forms import content, matches, without
from itl_dist.data.sources.request import DateOrder
from itl_dist.data.spelling import MISSING

ORDERS: tuple[DateOrder, ...] = ("ymd", "dmy", "mdy")

_ISO_BYTES = b"0123456789-:.+TZ "
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?i:(?:{'|'.join(_MONTHS)})[a-z]{{0,6}})"
_ZONE = r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?"

DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|\d\d\.\d\d\.\d\d|(?:\d{{4}}|\d\d?)\.?[-/ ]{_MONTH}\.?,?[-/ ]\d{{1,4}}"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}})(?:,?[T ].*)?"
)
"""What is meant as a date, whether or not it can be read."""

ZONED = rf".*:\d\d(?:[.,]\d+)?\s?(?i:[ap]m)? ?(?:{_ZONE})"

_PARTS = (
    rf"^(?P<a>\d{{1,4}}|{_MONTH})[-/., ]+(?P<b>\d\d?|{_MONTH})[-/., ]+(?P<c>\d{{1,4}})"
    r"(?:,?[T ] *(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"[ \x{{202f}}]?(?P<half>(?i:[ap]m))? ?(?P<zone>{_ZONE})?)?$"
)


@dataclass(frozen=True)
class Dates:
    """Timestamps. ``order`` settles the dates that neither a month's name nor a year first does.

    If ``zoned``, each has an offset from UTC. That is then applied, or it is ignored in favour
    of the ``wall_clock``.
    """

    order: DateOrder | None
    zoned: bool = False
    wall_clock: bool = False

    @property
    def name(self) -> str:
        """See `Form`."""
        order = {"dmy": " with the day first", "mdy": " with the month first"}.get(
            self.order or "", ""
        )
        return f"dates{order}{' and their offsets from UTC' if self.zoned else ''}"

    def convert(self, cells: pa.Array) -> pa.Array:
        """See `Form`."""
        dtype = pa.timestamp("us", "UTC" if self.zoned and not self.wall_clock else None)
        if content(cells).translate(None, _ISO_BYTES):
            cells = without(cells, MISSING)
        with suppress(ValueError):  # A cast is slow to fail on many cells, so try a few first.
            cells[:16].cast(dtype)
            return cells.cast(dtype)
        coded = without(cells, MISSING).dictionary_encode()
        return self._iso(coded.dictionary).cast(dtype).take(coded.indices)

    def _iso(self, cells: pa.Array) -> pa.Array:
        parts = pc.extract_regex(cells, _PARTS)
        if parts.null_count:
            raise ValueError
        a, b, c, hour, minute, second, part, half, zone = parts.flatten()
        if not self.wall_clock and pc.equal(pc.not_equal(zone, ""), self.zoned).false_count:
            raise ValueError
        zone = pc.replace_substring_regex(zone, "^(Z|UTC|GMT)$", "+00")
        zone = pc.utf8_ltrim(zone, "UTCGM") if self.zoned and not self.wall_clock else ""
        fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(part, 0, 6), 6, "0")
        time = _join(_two(_hours(hour, half)), ":", _two(minute), ":", _two(second), ".", fraction)
        return _join(self._date(a, b, c), "T", time, zone)

    def _date(self, a: pa.Array, b: pa.Array, c: pa.Array) -> pa.Array:
        year_first = pc.equal(pc.binary_length(a), 4)
        year_first = pc.and_(year_first, pc.ascii_is_decimal(a))
        named_a, named_b = pc.ascii_is_alpha(a), pc.ascii_is_alpha(b)
        open_ = pc.invert(pc.or_(year_first, pc.or_(named_a, named_b)))
        if self.order is None and open_.true_count:
            raise ValueError
        year_first = pc.or_(year_first, pc.and_(open_, self.order == "ymd"))
        month_first = pc.or_(named_a, pc.and_(open_, self.order == "mdy"))
        year = pc.if_else(year_first, a, c)
        month = pc.if_else(month_first, a, b)
        day = pc.if_else(year_first, c, pc.if_else(month_first, b, a))
        named = pc.index_in(pc.utf8_slice_codeunits(pc.ascii_lower(month), 0, 3), pa.array(_MONTHS))
        month = pc.coalesce(pc.add(named, 1).cast(pa.string()), month)
        # As in POSIX, the years 69 to 99 are of the last century.
        century = pc.if_else(pc.less(year, "69"), "20", "19")
        year = pc.if_else(matches(year, r"\d\d"), _join(century, year), year)
        return _join(year, "-", _two(month), "-", _two(day))


def _hours(hour: pa.Array, half: pa.Array) -> pa.Array:
    """The hours of a 24-hour clock."""
    hours, half = _two(hour).cast(pa.int8()), pc.ascii_lower(half)
    twelve = pc.and_(pc.not_equal(half, ""), pc.equal(hours, 12))
    afternoon = pc.if_else(pc.equal(half, "pm"), 12, 0)
    return pc.add(pc.if_else(twelve, 0, hours), afternoon).cast(pa.string())


def _two(digits: pa.Array) -> pa.Array:
    return pc.utf8_lpad(digits, 2, "0")


def _join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
