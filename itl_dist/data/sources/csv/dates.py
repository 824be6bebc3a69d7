"""Dates and times, which are rewritten in ISO 8601 for Arrow to check and convert."""

from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.sources.csv.forms import content, without
from itl_dist.data.sources.request import DateOrder
from itl_dist.data.spelling import MISSING

ORDERS: tuple[DateOrder, ...] = ("ymd", "dmy", "mdy")

_ISO_BYTES = b"0123456789-:.+TZ "
_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_FORMATS_BY_ORDER = {
    None: (),
    "ymd": ("%y %m %d",),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}
_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_ZONE = r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?"

DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|\d\d\.\d\d\.\d\d|(?:\d{{4}}|\d\d?)\.?[-/ ]{_MONTH}\.?,?[-/ ]\d{{1,4}}"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}})(?:,?[T ].*)?"
)
"""What is meant as a date, whether or not it can be read."""

ZONED = rf".*:\d\d(?:[.,]\d+)?\s?(?i:[ap]m)? ?(?:{_ZONE})"

_PARTS = (
    rf"^(?P<date>(?:\d{{1,4}}|{_MONTH})[-/., ]+(?:\d\d?|{_MONTH})[-/., ]+\d{{1,4}})"
    r"(?:,?[T ] *(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?"
    rf"[ \x{{202f}}]?(?P<half>(?i:[ap]m))? ?(?P<zone>{_ZONE})?)?$"
)


@dataclass(frozen=True)
class Dates:
    """Timestamps. ``order`` applies to dates with no month's name and no four-digit year first.

    If ``zoned``, each has an offset from UTC. That is then applied, or it is ignored in favour
    of the ``wall_clock``.
    """

    order: DateOrder | None
    zoned: bool = False
    wall_clock: bool = False

    @property
    def name(self) -> str:
        order = {"dmy": " with the day first", "mdy": " with the month first"}.get(
            self.order or "", ""
        )
        return f"dates{order}{' and their offsets from UTC' if self.zoned else ''}"

    def convert(self, cells: pa.Array) -> pa.Array:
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
        date, hour, minute, second, part, half, zone = parts.flatten()
        if not self.wall_clock and pc.equal(pc.not_equal(zone, ""), self.zoned).false_count:
            raise ValueError
        zone = pc.replace_substring_regex(zone, "^(Z|UTC|GMT)$", "+00")
        zone = pc.utf8_ltrim(zone, "UTCGM") if self.zoned and not self.wall_clock else ""
        fraction = pc.utf8_rpad(pc.utf8_slice_codeunits(part, 0, 6), 6, "0")
        time = _join(_two(_hours(hour, half)), ":", _two(minute), ":", _two(second), ".", fraction)
        return _join(self._iso_dates(date), "T", time, zone)

    def _iso_dates(self, dates: pa.Array) -> pa.Array:
        """Each distinct date is parsed once, with single spaces and three letters of a month."""
        coded = dates.dictionary_encode()
        texts = pc.replace_substring_regex(coded.dictionary, "([A-Za-z]{3})[A-Za-z]+", r"\1")
        texts = pc.replace_substring_regex(texts, "[-/., ]+", " ").to_numpy(zero_copy_only=False)
        days = pa.nulls(len(texts), pa.date32())
        for pattern in (*_FORMATS_BY_ORDER[self.order], *_FORMATS):
            parsed = pd.to_datetime(texts, format=pattern, errors="coerce")
            days = pc.coalesce(days, pa.array(parsed).cast(pa.date32()))
            if not days.null_count:
                return days.cast(pa.string()).take(coded.indices)
        raise ValueError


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
