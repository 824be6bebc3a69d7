"""The regular clock of some series: times as whole periods, and periods as times."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.data.columns import days, numbers

Unit = Literal["number", "instant", "day", "month", "month end"]

DAY_SECONDS = 86_400
WEEK_SECONDS = 7 * DAY_SECONDS
_SPANS = {"week": WEEK_SECONDS, "day": DAY_SECONDS, "hour": 3600, "minute": 60, "second": 1}
_TOLERANCE = 1e-6


class Seasons(NamedTuple):
    """The periods in a cycle, a long cycle and a year, or 1, 0 and 0 for none.

    A year of days has 52 whole weeks.
    """

    cycle: int
    long_cycle: int
    year: int


@record("clock")
class Clock:
    """Slot k of ``column`` is at ``start`` + k × ``width``, and the open slots are the periods.

    These count numbers, months, or seconds: in UTC for an instant, since the clock of ``zone``
    skips and repeats hours, and on that clock otherwise. In a month, times lie ``offset`` seconds
    after the start of its first day, or of its last.
    """

    column: str
    unit: Unit
    start: float
    width: float
    offset: float = 0.0
    zone: str | None = None
    open_slots: tuple[int, ...] = ()
    """Those of the week from ``start``, if some are closed, such as weekends or nights."""
    lead: float | None = None
    """If a period takes any time within it, how long before its own time it begins."""
    working_days: bool = False
    """Whether a month's time moves inwards from a weekend."""
    spelling: str | None = None
    """The format of numbers that stand for dates, such as "%Y%m"."""

    @property
    def dated(self) -> bool:
        """Whether the column holds dates or times, and not numbers."""
        return self.unit != "number" and self.spelling is None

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

    @property
    def seasons(self) -> Seasons:
        """The seasons that the calendar implies."""
        if self.unit == "number":
            return Seasons(1, 0, 0)
        if self.seconds is None:
            return Seasons(1, 0, 12 // int(self.width) if 12 % self.width == 0 else 0)
        day, week, year = (
            int(span // self.seconds) if span % self.seconds == 0 else 0
            for span in (DAY_SECONDS, WEEK_SECONDS, 52 * WEEK_SECONDS)
        )
        if self.open_slots:
            week = len(self.open_slots)
            day, year = day and len({slot % day for slot in self.open_slots}), 52 * week
        return Seasons(day, week, 0) if day > 1 else Seasons(week or 1, 0, year)

    def periods(self, times: pa.ChunkedArray, strict: bool = True) -> Array:
        """The period of each time, NaN where it is missing, or off the clock and not ``strict``."""
        places = (self.ticks(times) + (self.lead or 0) - self.start) / self.width
        if self.lead is not None:
            return self._period_of(np.floor(places + _TOLERANCE / self.width))
        slots = np.rint(places)
        periods, off = self._period_of(slots), np.abs(places - slots) > _TOLERANCE
        closed = self._slot_of(periods) < slots
        if strict and off.any():
            raise InputError(
                f"the times in {self.column!r} are irregular: {times[int(off.argmax())]} is off "
                f"the steps of {self.frequency} that the others keep. To add up the rows of each "
                "day, week or month, fit with frequency='D', 'W' or 'MS' (--frequency)"
            )
        if strict and closed.any():
            raise InputError(
                f"{self.column!r} holds {times[int(closed.argmax())]}, but the training rows had "
                "none at that time of the week, so it counts as closed. Leave such rows out, or "
                "fit with frequency (--frequency) to keep every period"
            )
        return np.where(off | closed, np.nan, periods)

    def times(self, periods: Array) -> pd.Index:
        """The times of whole periods, as the column holds them."""
        if self.unit == "number":
            ticks = self.start + self.width * np.asarray(periods, np.float64)
            whole = self.start % 1 == self.width % 1 == 0
            return pd.Index(ticks.astype(np.int64) if whole else ticks.round(12))
        times = self._timestamps(periods)
        if self.spelling:
            return times.strftime(self.spelling).astype(np.int64)
        if self.zone and self.unit == "instant":
            return times.tz_localize("UTC").tz_convert(self.zone)
        return times.tz_localize(self.zone, np.ones(len(times), bool), "shift_forward")

    def dates(self, periods: Array) -> pd.DatetimeIndex:
        """The local times of whole periods, with no zone."""
        if self.zone and self.unit == "instant":
            return pd.DatetimeIndex(self.times(periods)).tz_localize(None)
        return self._timestamps(periods)

    def periods_of_dates(self, dates: pd.DatetimeIndex) -> Array:
        """On a clock of days, the last period at or before each local time."""
        seconds = dates.as_unit("s").asi8
        return self._period_of((seconds - self.start) // self.width).astype(np.int64)

    def local_periods(self, periods: Array) -> Array:
        """Periods as the wall clock counts them, which skips and repeats some in summer time."""
        if not (self.zone and self.unit == "instant"):
            return periods
        distinct, place = np.unique(np.r_[0, periods], return_inverse=True)
        ahead = (self.dates(distinct) - self._timestamps(distinct)).total_seconds().to_numpy()
        shifts = np.rint((ahead - ahead[place[0]]) / self.width).astype(np.int64)
        return np.asarray(periods + shifts[place[1:]])

    def beginnings(self, periods: Array) -> Array:
        """The `instants` at which periods begin, on a clock with a ``lead``."""
        ticks = self.start + self.width * self._slot_of(periods) - (self.lead or 0)
        return ticks if self.seconds else _first_second(ticks)

    def name(self, period: float) -> str:
        """A period as a person writes it."""
        return str(self.times(np.array([period]))[0]).removesuffix(" 00:00:00")

    def instants(self, times: pa.ChunkedArray) -> Array:
        """The times in seconds, NaN where they are missing."""
        what = f"the time column {self.column!r}"
        if self.spelling:
            return spelled_days(numbers(times, what), self.spelling, what) * DAY_SECONDS
        if self.zone and self.unit == "instant":
            if pa.types.is_timestamp(times.type) and not times.type.tz:
                raise InputError(f"{what} needs a time zone, as it had {self.zone} in training")
            return np.rint(days(times, what, "UTC") * DAY_SECONDS)
        return np.rint(days(times, what, self.zone) * DAY_SECONDS)

    def ticks(self, times: pa.ChunkedArray) -> Array:
        """The times in the units of ``start``."""
        if self.unit == "number":
            return numbers(times, f"the time column {self.column!r}")
        seconds = self.instants(times)
        if self.seconds:
            return seconds
        months = np.nan_to_num(seconds).astype("datetime64[s]").astype("datetime64[M]").astype(int)
        within = seconds - (self._month_seconds(months) if self.lead is None else seconds)
        return np.asarray(months + within / (32 * DAY_SECONDS))

    def _timestamps(self, periods: Array) -> pd.DatetimeIndex:
        ticks = self.start + self.width * self._slot_of(np.asarray(periods, np.float64))
        seconds = ticks if self.seconds else self._month_seconds(ticks)
        return pd.DatetimeIndex(seconds.astype("datetime64[s]").astype("datetime64[us]"))

    def _month_seconds(self, months: Array) -> Array:
        at_end = self.unit == "month end"
        day = (_first_second(months + at_end) // DAY_SECONDS - at_end).astype("datetime64[D]")
        if self.working_days:
            day = np.busday_offset(day, 0, "backward" if at_end else "forward")
        return np.asarray(day.astype(np.int64) * DAY_SECONDS + self.offset)

    def _period_of(self, slots: Array) -> Array:
        """The last period at or before each slot."""
        if not self.open_slots:
            return slots
        weeks, within = np.divmod(slots, WEEK_SECONDS / self.width)
        before = np.searchsorted(self.open_slots, within, "right") - 1
        return np.asarray(weeks * len(self.open_slots) + before)

    def _slot_of(self, periods: Array) -> Array:
        if not self.open_slots:
            return periods
        weeks, within = np.divmod(periods, len(self.open_slots))
        slots = np.array(self.open_slots)[np.nan_to_num(within).astype(np.intp)]
        return np.asarray(weeks * (WEEK_SECONDS / self.width) + slots)


def spelled_days(values: Array, spelling: str, what: str) -> Array:
    """Days since 1970, for numbers such as 202212. A week stands for its Monday."""
    codes, distinct = pd.factorize(values)
    written = pd.Index([f"{value:.10g}" for value in distinct], dtype=object)
    weekday = ("1", "%u") if "%V" in spelling else ("", "")
    dates = pd.to_datetime(written + weekday[0], format=spelling + weekday[1], errors="coerce")
    if (wrong := dates.strftime(spelling) != written).any():
        raise InputError(
            f"{what} holds {written[wrong][0]}, which is no date of the form {spelling}"
        )
    return np.asarray(np.r_[dates.as_unit("s").asi8 / DAY_SECONDS, np.nan][codes])


def _first_second(months: Array) -> Array:
    return months.astype(np.int64).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
