"""Forecasts of awkward series, whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from itl_dist import ItlWarning
from tests.fixtures.series import forecaster_of, long_table, sales

pytestmark = [
    pytest.mark.usefixtures("few_examples"),
    pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning"),
]

NORMAL_WIDTH = 2.563
"""Of the central 80%, in standard deviations."""


def noisy(means, share=0.05):
    return means * (1 + share * np.random.default_rng(1).normal(size=np.shape(means)))


def forecast(times, values, horizon, **settings):
    """The levels 0.1, 0.5 and 0.9, each (series, horizon), of the last horizon."""
    table = long_table(times, values)
    later = table["day"] >= times[-horizon]
    model = forecaster_of(table[~later], horizon, **settings)
    return model.predict(table[later], [0.1, 0.5, 0.9]).T.reshape(3, len(values), horizon)


def months(count):
    return pd.date_range("2017-01-01", periods=count, freq="MS")


def test_series_of_any_size_get_their_own_level_and_spread():
    sizes = np.r_[0.01, 1.5, np.linspace(100, 400, 30), 5e7][:, None]
    low, middle, high = forecast(months(43), noisy(sizes * np.ones(43)), 3) / sizes
    assert_allclose(middle, 1, atol=0.07)
    assert_allclose((high - low)[[0, 1, -1]] / (NORMAL_WIDTH * 0.05), 1, atol=0.5)


def test_busy_counts_among_slow_ones():
    rates = np.r_[np.linspace(0.3, 4, 20), 600, 40_000]
    low, middle, high = forecast(
        pd.date_range("2024-01-01", periods=150),
        sales(rates, 150)["units"].to_numpy().reshape(22, -1),
        7,
    )
    assert_allclose(middle[-2:].mean(axis=1), rates[-2:], rtol=0.02)
    assert_allclose((high - low)[-2:].mean(axis=1), NORMAL_WIDTH * rates[-2:] ** 0.5, rtol=0.4)
    assert middle[0].max() == 0


def test_a_trend_goes_on():
    means = np.linspace(1, 3, 6)[:, None] * (500 + 10 * np.arange(460))
    values = means + np.random.default_rng(0).normal(0, 5, means.shape)
    assert_allclose(
        forecast(pd.date_range("2023-01-01", periods=460), values, 60)[1], means[:, -60:], atol=25
    )


def test_a_shift_is_followed_and_a_spike_is_not():
    means = np.full((12, 130), 200.0)
    means[:2, -17:] *= [[2.5], [0.4]]
    values = noisy(means)
    values[2:4, [-8, -40]] *= 20
    low, middle, high = (
        forecast(pd.date_range("2024-01-01", periods=130), values, 7) / means[:, -7:]
    )
    assert_allclose(middle, 1, atol=0.1)
    assert (high - low).max() < 2 * NORMAL_WIDTH * 0.05


def test_last_years_spike_does_not_come_back():
    values = noisy(np.full((12, 100), 200.0))
    values[0, 45] *= 25
    low, middle, high = (
        forecast(pd.date_range("2022-01-03", periods=100, freq="W"), values, 4)[:, 0] / 200
    )
    assert_allclose(middle, 1, atol=0.1)
    assert (high - low).mean() < 2 * NORMAL_WIDTH * 0.05


@pytest.mark.parametrize("hit", [20, 2])
def test_one_bad_season_does_not_come_back(hit):
    means = np.linspace(300, 900, 20)[:, None] * (1 + 0.2 * np.cos(np.pi * np.arange(69) / 6))
    values = noisy(means, 0.04)
    values[:hit, 54:57] *= 0.2
    assert_allclose(
        (forecast(months(69), values, 4)[1] / means[:, -4:])[:hit].mean(axis=0), 1, atol=0.15
    )


def test_new_series_borrow_the_others_season():
    means = np.linspace(100, 900, 25)[:, None] * (1 + 0.3 * np.sin(np.pi * np.arange(52) / 6))
    values = noisy(means, 0.03)
    values[:2, :44] = np.nan
    assert_allclose(forecast(months(52), values, 3)[1][:2], means[:2, -3:], rtol=0.12)


def test_a_late_series_keeps_its_level_and_gets_wider_bands():
    values = 300 + 3 * np.random.default_rng(0).normal(size=(10, 207)).cumsum(axis=1)
    times, late = pd.date_range("2024-01-01", periods=207), values.copy()
    late[:3, -21:] = np.nan
    with pytest.warns(ItlWarning, match="3 series have no target in the last period"):
        low, middle, high = forecast(times, late, 7)
    assert_allclose(middle[:3, 0], values[:3, -22], rtol=0.04)
    assert (high - low)[:3, 0].mean() > 2 * (high - low)[3:, 0].mean()


@pytest.mark.parametrize("last", ["2024-04-01 23:00", "2024-10-27 23:00"])
def test_the_day_keeps_its_shape_when_the_clocks_change(last):
    times = pd.date_range(end=last, periods=600, freq="h", tz="Europe/Berlin")
    means = 30 + 50.0 * ((times.hour >= 7) & (times.hour < 17))[None]
    assert_allclose(forecast(times, noisy(means, 0.03), 48)[1], means[:, -48:], rtol=0.15)


def test_a_series_that_never_changes_stays_as_it_is():
    values = np.r_[noisy(np.full((4, 60), 50.0)), [[0.0] * 60, [7.5] * 60]]
    assert_allclose(forecast(months(60), values, 3)[:, 4:].mean(axis=2), [[0, 7.5]] * 3, atol=0.1)
