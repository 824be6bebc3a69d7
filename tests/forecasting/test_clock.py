import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itl_dist import ItlError
from itl_dist.forecasting.fitting.clocks import find_clock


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
    clock = find_clock("t", column(times[:40].delete([3, 4, 20])))
    assert clock.frequency == words
    periods = clock.periods(column(times))
    assert np.diff(periods).tolist() == [1] * 44
    assert clock.times(periods).tolist() == times.tolist()


@pytest.mark.parametrize("times", [[1990, 1995, 2000, 2010], [0.1, 0.2, 0.3, 0.4, 0.7]])
def test_numbers_are_a_clock_too(times):
    clock = find_clock("t", column(times))
    assert clock.times(clock.periods(column(times))).tolist() == times


@pytest.mark.parametrize("place", [0, 9])
def test_the_time_that_is_off_the_clock_is_named(place):
    times = pd.Series(pd.date_range("2024-01-02", periods=30))
    times[place] += pd.Timedelta(hours=5)
    with pytest.raises(ItlError, match=f"irregular: {times[place]} is off the steps of 1 day"):
        find_clock("t", column(times)).periods(column(times))


def opening_hours(zone=None):
    hours = pd.date_range("2024-03-04", periods=24 * 60, freq="h", tz=zone, unit="us")
    return hours[(hours.hour >= 9) & (hours.hour < 18) & (hours.day_of_week < 6)]


def dates(step, periods=80):
    return pd.date_range("2019-01-01", periods=periods, freq=step, unit="us")


CALENDARS = {
    "working days": (dates("B"), (5, 0, 260)),
    "three days a week": (dates(pd.offsets.CDay(weekmask="Mon Wed Fri")), (3, 0, 156)),
    "opening hours": (opening_hours(), (9, 54, 0)),
    "opening hours in summer time": (opening_hours("Europe/Paris"), (9, 54, 0)),
    "last working days": (dates("BME"), (1, 0, 12)),
    "first working days": (dates("BMS"), (1, 0, 12)),
    "last working days of quarters": (dates("BQE"), (1, 0, 4)),
    "months as numbers": (dates("MS").strftime("%Y%m").astype(int), (1, 0, 12)),
    "days as numbers": (dates("D").strftime("%Y%m%d").astype(int), (7, 0, 364)),
    "weeks as numbers": (dates("W-MON", 120).strftime("%G%V").astype(int), (1, 0, 52)),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_the_clock_goes_on_as_the_table_would(name):
    times, seasons = CALENDARS[name]
    clock = find_clock("t", column(times[:-20].delete([7, 30])))
    periods = clock.periods(column(times))
    assert (np.diff(periods) == 1).all()
    assert clock.times(periods).tolist() == times.tolist()
    assert clock.seasons == seasons


def test_a_closed_time_is_refused_and_a_few_sales_close_nothing():
    with pytest.raises(ItlError, match=r"2019-01-05.* closed.* frequency"):
        find_clock("t", column(dates("B"))).periods(column(dates("D")))
    assert (
        find_clock("t", column(dates("D", 40)[[0, 1, 2, 8, 9, 15, 21, 23, 30, 36]])).open_slots
        == ()
    )


@pytest.mark.parametrize(
    "frequency", ["15min", "h", "D", "3D", "B", "W", "W-WED", "MS", "ME", "QS", "QE", "YE"]
)
def test_a_frequency_cuts_time_as_pandas_does(frequency):
    span = 3e5 if frequency in ("15min", "h") else 1e8
    seconds = np.sort(np.random.default_rng(0).uniform(0, span, 300)).round()
    times = (pd.Timestamp("2021-02-10 07:00") + pd.to_timedelta(seconds, "s")).as_unit("us")
    clock = find_clock("t", column(times), frequency)
    counts = pd.Series(1, times).resample(frequency).sum()
    found = clock.times(clock.periods(column(times))).value_counts()
    assert found.to_dict() == counts[counts > 0].to_dict()


@pytest.mark.parametrize(
    ("times", "frequency", "message"),
    [
        (dates("D"), "daily", "no pandas offset"),
        (dates("D"), "SME", "not supported"),
        ([1, 2], "D", "needs dates"),
    ],
)
def test_a_wrong_frequency_is_refused(times, frequency, message):
    with pytest.raises(ItlError, match=message):
        find_clock("t", column(times), frequency)
