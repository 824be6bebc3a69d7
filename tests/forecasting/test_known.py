"""What a planner knows: holidays, stock-outs, prices, weights and each series' attributes."""

import holidays
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import ItlError, ItlWarning, load
from tests.fixtures.series import cut, forecaster_of, inputs_and_target, long_table, sales

pytestmark = pytest.mark.usefixtures("few_examples")


def test_a_rare_flag_has_its_whole_effect():
    weeks = pd.date_range("2021-01-03", periods=170, freq="W")
    flag = np.isin(np.arange(170), [13, 67, 118, 168])
    means = np.linspace(100, 300, 8)[:, None] * (1 + flag)
    table = long_table(weeks, np.random.default_rng(0).normal(means, 0.04 * means)).assign(
        feast=np.tile(flag, 8)
    )
    later = table["day"] >= weeks[-3]
    found = forecaster_of(table[~later], 3).predict(table[later])
    assert_allclose((found.reshape(8, 3) / means[:, -3:]).mean(axis=0), 1, atol=0.08)


def test_each_holiday_has_its_own_effect_in_its_own_country(tmp_path):
    days, countries = pd.date_range("2021-01-01", "2025-04-23"), ["DE", "DE", "US", "US"]
    name = pd.Series(days.map(holidays.country_holidays("DE", language="en_US").get))
    german = 1 - 0.8 * (name == "Easter Monday") + 0.6 * (name.shift(-1) == "Good Friday")
    means = 200 * np.array([german, german, np.ones(len(days)), np.ones(len(days))])
    table = long_table(days, np.random.default_rng(0).poisson(means))
    past, later = cut(table.assign(land=np.repeat(countries, len(days))), 7)
    forecaster_of(past, holidays="land").save(tmp_path / "m")
    found = load(tmp_path / "m").predict(later[["item", "day"]])
    assert_allclose(found.reshape(4, 7), means[:, -7:], atol=30)


def test_marked_stock_outs_give_demand_and_not_sales():
    demand = sales(np.full(20, 10.0), 300)
    stock = np.random.default_rng(1).integers(0, 22, len(demand))
    sold = demand.assign(units=np.minimum(demand["units"], stock), out=demand["units"] >= stock)
    past, later = cut(sold, 28)
    assert past["units"].mean() < 7.7
    model = forecaster_of(past, censored_column="out")
    model.update(*inputs_and_target(cut(later, 7)[0]))
    assert model.predict_mean(model.future()).mean() == pytest.approx(10, rel=0.04)
    assert_allclose(model.predict(model.future(), [0.1, 0.9]).mean(axis=0), [6, 14], atol=1)
    last = cut(later, 7)[1]
    scores = model.evaluate(*inputs_and_target(last))
    assert (scores["rows"], scores["censored_rows"]) == ((~last["out"]).sum(), last["out"].sum())


def test_a_price_never_raises_demand_even_where_the_data_says_so():
    rng = np.random.default_rng(0)
    price = rng.choice([2.0, 2.5, 3.0, 3.5], (12, 200))
    past, later = cut(
        sales(np.select([price == 2, price == 3.5], [30, 22], 15)).assign(price=price.ravel()), 7
    )
    model, prices = forecaster_of(past, monotonic_cst={"price": -1}), [1.0, 2.0, 2.5, 3.0, 3.5, 7.0]
    for answer in (model.predict_mean, lambda rows: model.predict(rows, [0.01, 0.5, 0.99])):
        found = np.array([answer(later.assign(price=it)) for it in prices])
        assert np.diff(found, axis=0).max() <= 0
        assert found[1].mean() > 1.3 * found[2].mean()


def test_rows_count_by_their_weights():
    rng = np.random.default_rng(0)
    promoted, trusted = rng.random((2, 12, 200)) < 0.5
    past, later = cut(sales(100 + 100 * (promoted & trusted)).assign(promoted=promoted.ravel()), 7)
    weights = np.where(trusted, 1, 0.01).ravel()[past.index]
    lifts = [
        model.predict_mean(later.assign(promoted=True)).mean()
        / model.predict_mean(later.assign(promoted=False)).mean()
        for model in (forecaster_of(past, sample_weight=weights), forecaster_of(past))
    ]
    assert_allclose(lifts, [2, 1.5], atol=0.15)


def test_fixed_columns_are_remembered():
    table = sales(np.tile([3.0, 30.0], 6)).assign(
        kind=np.repeat(np.tile(["a", "b"], 6), 200), area=4.5
    )
    past, later = cut(table, 14)
    model = forecaster_of(past).update(
        *inputs_and_target(cut(later, 7)[0].drop(columns=["kind", "area"]))
    )
    last = cut(later, 7)[1]
    assert_array_equal(model.predict(model.future()), model.predict(last))
    assert_allclose(
        model.predict_total(model.future(), "kind", "mean")["mean"], [126, 1260], rtol=0.1
    )


def test_an_hourly_series_follows_the_weather_of_the_hours_around():
    rng, hours = np.random.default_rng(0), pd.date_range("2024-01-01", periods=2424, freq="h")
    wind = rng.normal(size=(2, 2424))
    table = long_table(hours, 50 + 5 * np.roll(wind, 1, axis=1) + rng.normal(size=wind.shape))
    past, later = cut(table.assign(wind=wind.ravel()), 1)
    model = forecaster_of(past, 24)
    assert np.std(model.predict(later) - later["units"]) < 2.5
    with pytest.warns(ItlWarning, match="no row for the period before or after"):
        model.predict(later[5:6])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holidays": "Narnia"}, "'NARNIA' is no series or known column, and no country"),
        ({"holidays": "DE-XX"}, "no country"),
        ({"holidays": "item"}, "'I00' is in 'item', but no country"),
        ({"holidays": "price"}, "must hold codes"),
        ({"censored_column": "price"}, "must hold yes or no, not 2"),
        ({"censored_column": "gone"}, "censored_column: no column 'gone'"),
        ({"monotonic_cst": {"day": 1}}, "'day' is not one that is known in advance"),
        ({"missing_periods": "none"}, "missing_periods='none'"),
    ],
)
def test_wrong_settings_are_refused_by_name(settings, message):
    with pytest.raises(ItlError, match=message):
        forecaster_of(sales([3, 4], 30).assign(price=2.0), **settings)


def test_rows_that_are_all_censored_are_refused():
    with pytest.raises(ItlError, match="every row is censored"):
        forecaster_of(sales([3, 4], 30).assign(out=True), censored_column="out")
