"""The clock that a column's times keep, or that the setting ``frequency`` asks for."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.calendar import month_days
from itl_dist.data.columns import kind_of, numbers
from itl_dist.forecasting.clock import DAY_SECONDS, WEEK_SECONDS, Clock, Unit, spelled_days

_SPELLINGS = {"%Y%m": "months", "%Y%m%d": "days", "%G%V": "ISO weeks"}
_YEARS = 1900, 2199
_MONDAY = 4 * DAY_SECONDS
_CHANCE = 1e-3
"""A time of the week is closed if its having no row is less likely than this."""
_MONTHS = {"M": 1, "Q": 3, "Y": 12}


def find_clock(column: str, times: pa.ChunkedArray, frequency: str | None = None) -> Clock:
    """The clock of a column's distinct times. `Clock.periods` refuses those that are off it."""
    if len(times) < 2:
        raise InputError(f"the time column {column!r} needs at least two distinct times")
    spelling = None
    if kind_of(column, times.type) == "number":
        spelling = _spelling(numbers(times, f"the time column {column!r}"))
        if spelling is None and frequency is not None:
            raise InputError(f"frequency needs dates, but the time column {column!r} holds numbers")
        if spelling is None:
            return _regular(Clock(column, "number", 0, 1), times)
    local = Clock(column, "day", 0, 1, zone=getattr(times.type, "tz", None), spelling=spelling)
    return _found(local, times) if frequency is None else _asked(local, times, frequency)


def clock_notices(clock: Clock, frequency: str | None) -> list[Notice]:
    """What was assumed of the times."""
    found = []
    if clock.spelling:
        template = "the numbers in {column!r} are read as {meaning}"
        meaning = _SPELLINGS[clock.spelling]
        found.append(Notice.of("spelled_dates", template, clock.column, meaning=meaning))
    if clock.open_slots and frequency is None:
        template = (
            "{column!r} has rows only {when}, so other times count as closed and are not forecast; "
            "set frequency to keep them"
        )
        dates = clock.dates(np.arange(len(clock.open_slots)))
        when = "on " + ", ".join(dates[np.argsort(dates.day_of_week)].day_name().unique().str[:3])
        if clock.width < DAY_SECONDS:
            when += f" from {min(dates.time):%H:%M} to {max(dates.time):%H:%M}"
        found.append(Notice.of("closed_times", template, clock.column, when=when))
    return found


def _spelling(values: Array) -> str | None:
    """The first format in which every number is a date."""
    for spelling in _SPELLINGS:
        years = values // (10_000 if "%d" in spelling else 100)
        if _YEARS[0] <= years.min() and years.max() <= _YEARS[1]:
            with suppress(InputError):
                spelled_days(values, spelling, "")
                return spelling
    return None


def _found(local: Clock, times: pa.ChunkedArray) -> Clock:
    instants, daily = _regular(replace(local, unit="instant"), times), _regular(local, times)
    if daily.width >= 26 * DAY_SECONDS and (monthly := _monthly(daily, times)):
        return monthly
    with_closures = _with_closures(daily, times)
    finer = instants.width < DAY_SECONDS - 3600
    return instants if finer and not with_closures.open_slots else with_closures


def _regular(clock: Clock, times: pa.ChunkedArray) -> Clock:
    """The clock in this unit whose step is the shortest gap that is common."""
    ticks = np.unique(clock.ticks(times))
    if len(ticks) < 2:
        return clock
    gaps, counts = np.unique(np.diff(ticks).round(9), return_counts=True)
    width = float(gaps[np.argmax(counts > counts.max() / 3)])
    days = clock.seconds and width < WEEK_SECONDS and not (gaps % DAY_SECONDS).any()
    if days and counts @ (gaps % width > 0) > len(ticks) / 5:
        width = float(DAY_SECONDS)  # Such as Mondays, Wednesdays and Fridays.
    phases = ((ticks - ticks[0]) / width).round(6) % 1
    return replace(clock, start=float(ticks[np.argmax(phases == _commonest(phases))]), width=width)


def _monthly(daily: Clock, times: pa.ChunkedArray) -> Clock | None:
    """A clock of months, if the times keep one day of the month, or its first or last days."""
    dates, within = np.divmod(daily.ticks(times), DAY_SECONDS)
    (since, until), offset = month_days(dates), _commonest(within)
    blank = replace(daily, start=0, width=1, offset=offset)
    ends: dict[Unit, Array] = {"month end": until, "month": since}
    for unit, distance in ends.items():
        if (
            np.mean(distance > 0) > 0.1
            and np.mean(since == _commonest(since)) < 0.9
            and distance.max() <= 4
        ):
            return _regular(replace(blank, unit=unit, lead=0, working_days=True), times)
    if np.mean(until == 0) > 0.5:
        return _regular(replace(blank, unit="month end"), times)
    if np.mean(since == _commonest(since)) > 0.5:
        offset = _commonest(since * DAY_SECONDS + within)
        return _regular(replace(blank, unit="month", offset=offset), times)
    return None


def _with_closures(clock: Clock, times: pa.ChunkedArray) -> Clock:
    """The clock without the weekdays and the times of day that never have a row."""
    if DAY_SECONDS % clock.width or clock.width < 60:
        return clock
    clock = replace(
        clock,
        start=clock.start - (clock.start - _MONDAY) % WEEK_SECONDS // clock.width * clock.width,
    )
    slots, day = np.unique(clock.periods(times, strict=False)), int(DAY_SECONDS // clock.width)
    slots = slots[~np.isnan(slots)].astype(np.int64)
    weekdays, hours = np.unique(slots // day % 7), np.unique(slots % day)
    if len(slots) < 0.9 * len(times):
        return clock
    span = (np.percentile(slots, 95) - np.percentile(slots, 5)) / 0.9 / day + 1
    missed = 1 - min(len(slots) / (span / 7 * len(weekdays) * len(hours)), 0.95)
    if span < 14 or missed ** (span // 7 * len(hours)) > _CHANCE:
        weekdays = np.arange(7)
    if span < 7 or missed ** (span * len(weekdays) / 7) > _CHANCE:
        hours = np.arange(day)
    if len(weekdays) * len(hours) == 7 * day:
        return clock
    return replace(clock, open_slots=tuple((day * weekdays[:, None] + hours).ravel().tolist()))


def _asked(local: Clock, times: pa.ChunkedArray, frequency: str) -> Clock:
    """Periods have the bounds and the names that pandas' ``resample`` gives them."""
    try:
        offset = to_offset(frequency)
    except ValueError as error:
        raise InputError(
            f"frequency={frequency!r} is no pandas offset, such as 'D': {error}"
        ) from None
    first = local.ticks(times).min() // DAY_SECONDS * DAY_SECONDS
    midnight, kind = pd.Timestamp(first, unit="s"), type(offset).__name__
    local = replace(local, lead=0)
    if offset.n < 1:
        raise InputError(f"frequency={frequency!r} must be a positive span of time")
    if isinstance(offset, offsets.Day):
        return replace(local, start=first, width=offset.n * DAY_SECONDS)
    if isinstance(offset, offsets.Hour | offsets.Minute | offsets.Second):
        start = midnight.tz_localize(local.zone, True, "shift_forward").timestamp()
        return replace(local, unit="instant", start=start, width=offset.nanos // 10**9)
    if isinstance(offset, offsets.Week):
        width, start = offset.n * WEEK_SECONDS, offset.rollforward(midnight).timestamp()
        return replace(local, start=start, width=width, lead=width - DAY_SECONDS)
    if offset == offsets.BusinessDay():
        return replace(local, start=_MONDAY, width=DAY_SECONDS, open_slots=(0, 1, 2, 3, 4))
    name = kind.removeprefix("Business").removeprefix("B")
    if name.removesuffix("Begin").removesuffix("End") not in ("Month", "Quarter", "Year"):
        raise InputError(
            f"frequency={frequency!r} is not supported: use seconds, minutes, hours, days, 'B', "
            "weeks, months, quarters or years"
        )
    width, label, at_end = offset.n * _MONTHS[name[0]], offset.rollback(midnight), "End" in name
    return replace(
        local,
        unit="month end" if at_end else "month",
        start=12 * (label.year - 1970) + label.month - 1,
        width=width,
        lead=(width - 1) * at_end,
        working_days=kind != name,
    )


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
