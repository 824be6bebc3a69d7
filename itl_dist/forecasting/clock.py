"""The regular clock of some series: times as whole periods, and periods as times."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.data.calendar import month_days
from itl_dist.data.columns import days, kind_of, numbers

Unit = Literal["number", "instant", "day", "month", "month end"]

DAY_SECONDS = 86_400
_SPANS = {"week": 7 * DAY_SECONDS, "day": DAY_SECONDS, "hour": 3600, "minute": 60, "second": 1}
_TOLERANCE = 1e-6


@record("clock")
class Clock:
    """Period k of ``column`` is at ``start`` + k × ``width``.

    These count numbers, months, or seconds: in UTC for an instant, since the clock of ``zone``
    skips and repeats hours, and on that clock for days. In a month, times lie ``offset`` seconds
    after the start of its first day, or of its last.
    """

    column: str
    unit: Unit
    start: float
    width: float
    offset: float = 0.0
    zone: str | None = None

    @classmethod
    def find(cls, column: str, times: pa.ChunkedArray) -> "Clock":
        """The clock of a column's distinct times. `periods` refuses those that are off it."""
        zone = getattr(times.type, "tz", None)
        if kind_of(column, times.type) == "number":
            return cls(column, "number", 0, 1)._fitted(times)
        instants = cls(column, "instant", 0, 1, zone=zone)._fitted(times)
        if instants.width < DAY_SECONDS - 3600:
            return instants
        daily = cls(column, "day", 0, 1, zone=zone)._fitted(times)
        if daily.width >= 28 * DAY_SECONDS:
            dates, within = np.divmod(daily._ticks(times), DAY_SECONDS)
            since, until = month_days(dates)
            if np.mean(until == 0) > 0.5:
                return cls(column, "month end", 0, 1, _commonest(within), zone)._fitted(times)
            if np.mean(since == _commonest(since)) > 0.5:
                offset = _commonest(since * DAY_SECONDS + within)
                return cls(column, "month", 0, 1, offset, zone)._fitted(times)
        return daily

    @property
    def frequency(self) -> str:
        """The length of a period in words, such as "15 minutes"."""
        if self.unit == "number":
            return f"{self.width:g}"
        name, span = next(
            ((name, span) for name, span in _SPANS.items() if self.width % span == 0)
            if self.seconds
            else iter([("month", 1)])
        )
        return f"{self.width / span:g} {name}" + "s" * (self.width != span)

    @property
    def seconds(self) -> float | None:
        """The length of a period, if it is a fixed span of time."""
        return self.width if self.unit in ("instant", "day") else None

    def periods(self, times: pa.ChunkedArray) -> Array:
        """The period of each time, NaN where it is missing."""
        places = (self._ticks(times) - self.start) / self.width
        periods = np.rint(places)
        if (off := np.abs(places - periods) > _TOLERANCE).any():
            raise InputError(
                f"the times in {self.column!r} are irregular: {times[int(off.argmax())]} is off "
                f"the steps of {self.frequency} that the others keep. Round the times to a "
                "regular clock, and add up the rows that then coincide"
            )
        return np.asarray(periods)

    def times(self, periods: Array) -> pd.Index:
        """The times of whole periods."""
        ticks = self.start + self.width * np.asarray(periods, np.float64)
        if self.unit == "number":
            whole = self.start % 1 == self.width % 1 == 0
            return pd.Index(ticks.astype(np.int64) if whole else ticks.round(12))
        if not self.seconds:
            ticks = self._month_seconds(ticks)
        times = pd.DatetimeIndex(ticks.astype("datetime64[s]").astype("datetime64[us]"))
        if self.zone and self.unit == "instant":
            return times.tz_localize("UTC").tz_convert(self.zone)
        return times.tz_localize(self.zone, np.ones(len(times), bool), "shift_forward")

    def name(self, period: float) -> str:
        """A period as a person writes it."""
        return str(self.times(np.array([period]))[0]).removesuffix(" 00:00:00")

    def _ticks(self, times: pa.ChunkedArray) -> Array:
        what = f"the time column {self.column!r}"
        if self.unit == "number":
            return numbers(times, what)
        if self.zone and self.unit == "instant":
            if pa.types.is_timestamp(times.type) and not times.type.tz:
                raise InputError(f"{what} needs a time zone, as it had {self.zone} in training")
            return np.rint(days(times, what, "UTC") * DAY_SECONDS)
        seconds = np.rint(days(times, what, self.zone) * DAY_SECONDS)
        if self.seconds:
            return np.asarray(seconds)
        months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(int)
        return np.asarray(months + (seconds - self._month_seconds(months)) / (32 * DAY_SECONDS))

    def _month_seconds(self, months: Array) -> Array:
        at_end = self.unit == "month end"
        first = (months + at_end).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
        return np.asarray(first - at_end * DAY_SECONDS + self.offset)

    def _fitted(self, times: pa.ChunkedArray) -> "Clock":
        """The clock in this unit whose step is the shortest gap that is common."""
        ticks = np.unique(self._ticks(times))
        if len(ticks) < 2:
            raise InputError(f"the time column {self.column!r} needs at least two distinct times")
        gaps, counts = np.unique(np.diff(ticks).round(9), return_counts=True)
        width = float(gaps[np.argmax(counts > counts.max() / 3)])
        phases = ((ticks - ticks[0]) / width).round(6) % 1
        start = float(ticks[np.argmax(phases == _commonest(phases))])
        return Clock(self.column, self.unit, start, width, self.offset, self.zone)


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
