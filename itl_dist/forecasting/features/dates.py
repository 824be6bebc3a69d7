"""Features of a period's date."""

import numpy as np
import pandas as pd

from itl_dist._util.records import Array
from itl_dist.forecasting.clock import DAY_SECONDS, Clock


def date_features(clock: Clock, periods: Array, cycle: int) -> dict[str, Array]:
    """By name, the fields (n,) of the calendar that are no finer than the clock."""
    if clock.unit == "number":
        return {"phase": periods % cycle}
    distinct, place = np.unique(periods, return_inverse=True)
    times, seconds = clock.dates(distinct), clock.seconds or np.inf
    fields = {"month": times.month}
    if seconds <= 7 * DAY_SECONDS:
        fields |= {"day of year": times.day_of_year, "day of month": times.day}
    if seconds < 7 * DAY_SECONDS:
        fields["weekday"] = times.day_of_week
    if seconds < DAY_SECONDS:
        fields["hour"] = times.hour + times.minute / 60
    return {name: np.asarray(values)[place] for name, values in fields.items()}


def same_dates(clock: Clock, periods: Array) -> list[Array]:
    """On a clock of days, the periods with the same date one and two years before."""
    if clock.seconds != DAY_SECONDS:
        return []
    distinct, place = np.unique(periods, return_inverse=True)
    dates = clock.dates(distinct)
    return [clock.periods_of_dates(dates - pd.DateOffset(years=k))[place] for k in (1, 2)]
