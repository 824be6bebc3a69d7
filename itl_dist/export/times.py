"""The fields of a timestamp, from seconds since 1970."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array
from itl_dist.data.columns import DAY
from itl_dist.data.encoder import YEAR_DAYS, Column
from itl_dist.export.graph import Tensor, constant, op, take, where
from itl_dist.export.maps import count_edges

DAY_SECONDS = 86_400
_ZONED_DAYS = -62_091, 84_006
"""The years 1800 to 2200. Outside them, a zone keeps the nearest offset."""


def _offsets(zone: str, seconds: Array) -> Array:
    local = pc.local_timestamp(pa.array(seconds, pa.timestamp("s", zone)))
    return np.asarray(local.cast(pa.int64()).to_numpy() - seconds)


def clock_changes(zone: str, limits: Array) -> tuple[Array, Array]:
    """The seconds (m,) at which a zone's offset changes between two days, and the offsets (m + 1,).

    They are found by bisection on Arrow's conversion, which is the one that the model uses.
    """
    first, last = np.clip(limits, *_ZONED_DAYS).astype(np.int64)
    seconds = np.arange(first - 2, last + 3) * DAY_SECONDS
    offsets = _offsets(zone, seconds)
    day = np.flatnonzero(np.diff(offsets))
    before, after = seconds[day], seconds[day + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        same = _offsets(zone, middle) == offsets[day]
        before, after = np.where(same, middle, before), np.where(same, after, middle)
    return after, np.r_[offsets[0], offsets[day + 1]]


def local_days(column: Column, seconds: Tensor, limits: Array) -> Tensor:
    """Days (n, 1) since 1970 on the column's wall clock, exact for days within ``limits``."""
    ticks = op("Round", seconds * 1e6)
    if column.zone:
        changes, offsets = clock_changes(column.zone, limits)
        ticks = ticks + take(offsets * 1e6, count_edges(changes * 1e6, ticks, "right"))
    return ticks / DAY


def time_fields(column: Column, elapsed: Tensor) -> list[Tensor]:
    """`Column.fields`, each (n, 1), for `local_days`."""
    date = _floor(elapsed)
    hour = op("Round", (elapsed - date) * 24 * 1e8) / 1e8
    season = [_modulo(date, YEAR_DAYS)] if column.seasonal else []
    month = _month_days(date) if column.monthly else []
    return [hour, _modulo(date + 3, 7), date, *season, *month]


def _floor(x: Tensor) -> Tensor:
    return op("Floor", x)


def _modulo(x: Tensor, period: float) -> Tensor:
    rest = op("Mod", x, constant(period, x.dtype), fmod=1)
    return where(rest < 0, rest + period, rest)


def _month_days(date: Tensor) -> list[Tensor]:
    """The days since the month's first and until its last.

    Years start on 1 March, so that a leap day is a year's last. 400 years have 146,097 days.
    """

    def year_start(year: Tensor) -> Tensor:
        return year * 365 + _floor(year / 4) - _floor(year / 100) + _floor(year / 400)

    day = _modulo(date + 719_468, 146_097)
    year = _floor((day - _floor(day / 1460) + _floor(day / 36_524) - _floor(day / 146_096)) / 365)
    in_year = day - year_start(year)
    month = _floor((in_year * 5 + 2) / 153)
    first, following = (_floor((it * 153 + 2) / 5) for it in (month, month + 1))
    following = where(month.equals(11), year_start(year + 1) - year_start(year), following)
    return [in_year - first, following - in_year - 1]
