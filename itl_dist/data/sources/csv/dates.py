"""Dates and times. Arrow reads ISO 8601, and pandas reads the other spellings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist.data.sources.csv.forms import cast, matches, trimmed
from itl_dist.data.sources.request import DateOrder
from itl_dist.data.spelling import MISSING

_DAY_FORMATS = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERED_FORMATS = {
    None: (),
    "ymd": ("%y %m %d",),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}
_TIME_FORMATS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p")
_MIDNIGHT = pa.scalar(pd.Timestamp("1900-01-01"), pa.timestamp("us"))  # The day of a bare time.
_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6})"
_ZONE = r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?"
_FIELDS = (
    rf"^(?P<day>(?:\d{{1,4}}|{_MONTH})[-/., ]+(?:\d\d?|{_MONTH})[-/., ]+\d{{1,4}})"
    rf"(?:,?[T ] *(?P<time>\d[\d:.,]+[ \x{{202f}}]?(?i:[ap]m)?) ?(?P<zone>{_ZONE})?)?$"
)
# A year such as 55 is as likely to be 1955, of a birth, as 2055, of a loan's last payment.
_UNCLEAR_YEAR = r"(\w{1,3} \w{1,3} (5\d|6[0-8]))|((5\d|6[0-8]) \w{1,3} \w{1,2})"

DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d"
    rf"|\d\d\.\d\d\.\d\d|(?:\d{{4}}|\d\d?)\.?[-/ ]{_MONTH}\.?,?[-/ ]\d{{1,4}}"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}})(?:,?[T ].*)?"
)
"""What is meant as a date, whether or not it can be read."""

ZONED = rf".*:\d\d(?:[.,]\d+)?\s?(?i:[ap]m)? ?(?:{_ZONE})"


@dataclass(frozen=True)
class Dates:
    """Timestamps. ``order`` applies to dates with no month's name and no four-digit year first.

    If ``zoned``, each has an offset from UTC. With ``wall_clock``, any offset is ignored.
    """

    order: DateOrder | None
    zoned: bool = False
    wall_clock: bool = False

    @property
    def name(self) -> str:
        order = {"dmy": " with the day first", "mdy": " with the month first"}.get(str(self.order))
        return f"dates{order or ''}{' and their offsets from UTC' if self.zoned else ''}"

    def convert(self, cells: pa.Array) -> pa.Array:
        dtype = pa.timestamp("us", "UTC" if self.zoned and not self.wall_clock else None)
        with suppress(ValueError):
            return cast(cells, dtype)
        coded = trimmed(cells, MISSING).dictionary_encode()
        fields = pc.extract_regex(coded.dictionary, _FIELDS)
        day, time, zone = fields.flatten()
        mixed_zones = pc.equal(pc.not_equal(zone, ""), self.zoned).false_count
        day = _respelled(day, {"([A-Za-z]{3})[A-Za-z]+": r"\1", "[-/., ]+": " "})
        unclear_years = matches(day, _UNCLEAR_YEAR).true_count
        if fields.null_count or unclear_years or (mixed_zones and not self.wall_clock):
            raise ValueError
        time = _respelled(time, {r"[ \x{202f}]": "", ",": ".", "^$": "0:00"})
        moments = _parsed(day, _ORDERED_FORMATS[self.order] + _DAY_FORMATS)
        moments = pc.add(moments, pc.subtract(_parsed(time, _TIME_FORMATS), _MIDNIGHT))
        if dtype.tz:
            zone = _respelled(zone, {"[A-Z]": "", "^$": "+00", r"^(.\d\d)$": r"\1:00"})
            moments = pc.add(moments, pc.subtract(_parsed(zone, ["%z"]), _MIDNIGHT))
        return moments.cast(dtype).take(coded.indices)


def _respelled(texts: pa.Array, replacements: dict[str, str]) -> pa.Array:
    coded = texts.dictionary_encode()
    distinct = coded.dictionary
    for pattern, replacement in replacements.items():
        distinct = pc.replace_substring_regex(distinct, pattern, replacement)
    return distinct.take(coded.indices)


def _parsed(texts: pa.Array, formats: Sequence[str]) -> pa.Array:
    """Each text as a timestamp in UTC, by the first of the formats that fits it."""
    coded = texts.dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    moments = pa.nulls(len(distinct), _MIDNIGHT.type)
    for pattern in formats:
        parsed = pd.to_datetime(distinct, format=pattern, errors="coerce", utc=True)
        moments = pc.coalesce(moments, pa.array(parsed).cast(moments.type, safe=False))
        if not moments.null_count:
            return moments.take(coded.indices)
    raise ValueError
