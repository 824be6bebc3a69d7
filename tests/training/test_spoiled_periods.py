"""A fit leaves out the few periods in which an input has other units, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import trim_mean

from itl_dist import InfiniteForecaster, InfiniteQuantileRegressor, ItlWarning
from itl_dist.training.sampling.input_changes import Profiles
from itl_dist.training.sampling.spoiled_periods import find_spoiled_periods
from itl_dist.training.sampling.survey import survey
from tests.fixtures.project import CHEAP, daily
from tests.fixtures.spoiled import LAST_DAY, job_of, shops, spoil


def spoiled_days(rows, time="day"):
    job = job_of(rows, time)
    found = find_spoiled_periods(job, survey(job, 0))
    return found and {name: [*map(found.periods.name, at)] for name, at in found.changes.items()}


def test_profiles_are_those_of_each_batch_alone():
    rng = np.random.default_rng(0)
    values, positions = rng.normal(size=300), rng.permutation(np.arange(300) % 3 * 7.0)
    profiles = Profiles.of(values, positions)
    for k, batch in enumerate(values[positions == at] for at in (0, 7, 14)):
        assert profiles.center[k] == pytest.approx(trim_mean(batch, 0.2))
        assert profiles.size[k] == pytest.approx(trim_mean(np.abs(batch), 0.2))
        assert [profiles.low[k], profiles.high[k]] == np.sort(batch)[[10, -11]].tolist()


@pytest.mark.parametrize("time", ["day", None])
@pytest.mark.parametrize("days", [[LAST_DAY], ["2021-03-01"], ["2021-03-20", "2021-03-21"]])
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("temp", lambda x: x * 1000),
        ("temp", lambda x: x * 1.8 + 32),
        ("price", lambda x: x / 100),
        ("pressure", lambda x: x * 100),
    ],
)
def test_other_units_are_found_on_any_day(time, days, column, change):
    assert spoiled_days(spoil(shops(), column, change, days), time) == {column: days}


def test_periods_of_a_numeric_time_are_checked():
    rows = spoil(shops(), "temp", lambda x: x * 1000)
    assert spoiled_days(rows.assign(day=rows.index // 40)) == {"temp": ["day 49"]}


def test_real_changes_stay():
    rows, mondays = shops(), pd.date_range("2021-03-01", LAST_DAY, freq="14D")
    heat_wave = spoil(spoil(rows, "temp", lambda x: x + 30), "y", lambda y: y + 60)
    promotions = spoil(rows, "price", lambda x: x / 3, mondays)
    lasting = spoil(rows, "price", lambda x: x * 3, pd.date_range("2021-03-25", LAST_DAY))
    assert [spoiled_days(table) for table in (rows, heat_wave, promotions, lasting)] == [None] * 4


@pytest.mark.parametrize("days", [[LAST_DAY], ["2021-03-09", "2021-04-02"]])
def test_a_huge_change_stays_if_the_target_responds_in_its_usual_units(days):
    rows = spoil(shops(), "temp", lambda x: x * 100, days)
    assert spoiled_days(spoil(rows, "y", lambda y: y + 80, days)) is None
    for factor in (100, 0.01):
        assert spoiled_days(spoil(rows, "y", lambda y, k=factor: y * k, days)) == {"temp": days}


def test_the_model_is_that_of_the_other_days():
    def predictions(table):
        model = InfiniteQuantileRegressor(**CHEAP, time_column="day", random_state=0)
        return model.fit(table.drop(columns="y"), table["y"]).predict(shops(1), [0.1, 0.9])

    with pytest.warns(ItlWarning, match=f"on {LAST_DAY}, column 'temp' is .* usual size"):
        found = predictions(spoil(shops(), "temp", lambda x: x * 1000))
    np.testing.assert_allclose(found, predictions(shops()[:-40]), rtol=1e-6)


def test_a_forecaster_keeps_the_targets_of_a_spoiled_day():
    def forecasts(change):
        rows = spoil(daily(0, 40, 10), "price", change, ["2024-02-09"])
        model = InfiniteForecaster(
            **CHEAP, horizon=1, time_column="day", series_columns=["store"], random_state=0
        )
        model.fit(rows.drop(columns="units"), rows["units"])
        assert model.summary_["origin"] == "2024-02-09"
        return model.predict(daily(40, 1, 10).drop(columns="units"), 0.5)

    with pytest.warns(ItlWarning, match="on 2024-02-09, column 'price' is .* read as missing"):
        found = forecasts(lambda x: x * 1000)
    np.testing.assert_allclose(found, forecasts(lambda x: x * np.nan))
