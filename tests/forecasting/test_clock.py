import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itl_dist import ItlError
from itl_dist.forecasting.clock import Clock


def column(times):
    return pa.chunked_array([pa.array(times)])


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("15min", "15 minutes"),
        ("h", "1 hour"),
        ("D", "1 day"),
        ("W-FRI", "1 week"),
        ("28D", "4 weeks"),
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QE", "3 months"),
        (pd.DateOffset(months=1), "1 month"),
        ("YS", "12 months"),
    ],
    ids=str,
)
def test_the_clock_is_found_across_gaps_and_summer_time(step, words, zone):
    start = "2024-03-28" if "Offset" in str(step) else "2024-03-30 18:00"
    times = pd.date_range(start, periods=45, freq=step, tz=zone, unit="us")
    clock = Clock.find("t", column(times[:40].delete([3, 4, 20])))
    assert clock.frequency == words
    periods = clock.periods(column(times))
    assert np.diff(periods).tolist() == [1] * 44
    assert clock.times(periods).tolist() == times.tolist()


@pytest.mark.parametrize("times", [[1990, 1995, 2000, 2010], [0.1, 0.2, 0.3, 0.4, 0.7]])
def test_numbers_are_a_clock_too(times):
    clock = Clock.find("t", column(times))
    assert clock.times(clock.periods(column(times))).tolist() == times


@pytest.mark.parametrize("place", [0, 9])
def test_the_time_that_is_off_the_clock_is_named(place):
    times = pd.Series(pd.date_range("2024-01-02", periods=30))
    times[place] += pd.Timedelta(hours=5)
    with pytest.raises(ItlError, match=f"irregular: {times[place]} is off the steps of 1 day"):
        Clock.find("t", column(times)).periods(column(times))
