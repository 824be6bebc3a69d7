"""The forecaster, on series whose process is known."""

import copy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import InfiniteForecaster, ItlError, ItlWarning, load
from itl_dist.forecasting.fitting.examples import TARGET, Examples
from itl_dist.forecasting.fitting.selection import Selection
from tests.fixtures.series import QUICK, SHOPS, cut, inputs_and_target, shops

pytestmark = pytest.mark.usefixtures("few_examples")

LEVELS = [0.05, 0.5, 0.95]
PAST, LATER = cut(shops(days=540, count=16), 140)
AHEAD = cut(LATER, 133)[0]


@pytest.fixture(scope="module")
def fitted():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("itl_dist.forecasting.fitting.features.FEWEST_EXAMPLES", 30_000)
        return InfiniteForecaster(**SHOPS, n_jobs=1).fit(*inputs_and_target(PAST))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def inside(y, band):
    return (band[:, 0] <= y) & (y <= band[:, -1])


def test_rows_and_totals_are_covered_over_twenty_origins(model):
    hits, errors, widths = {"rows": [], "shop": [], "day": []}, [], []
    for _, week in LATER.groupby((LATER["day"] - LATER["day"].min()).dt.days // 7):
        size = 1 + week["shop"].to_numpy() % 3
        answers = model.predict(week, LEVELS)
        hits["rows"].append(inside(week["units"].to_numpy(), answers))
        errors.append((answers[:, 1] - week["units"]) / size)
        widths.append(((answers[:, 2] - answers[:, 0]) / size).reshape(-1, 7))
        for by in ("shop", "day"):
            totals = model.predict_total(week, by, LEVELS, n_samples=400)
            actual = week.groupby(by)["units"].sum()[totals.index]
            hits[by].append(inside(actual.to_numpy(), totals.to_numpy()))
        model.update(*inputs_and_target(week))
    for name, found in hits.items():
        assert np.mean(found) == pytest.approx(0.9, abs=0.07), name
    assert np.std(errors) < 3.6  # Last week's value would have 6.6.
    first, *_, last = np.vstack(widths).mean(axis=0)
    assert last > 1.3 * first


def test_scenarios_keep_each_rows_quantiles_and_go_together(model):
    draws = model.sample(AHEAD, 4000, random_state=0)
    shares = (draws[:, :, None] <= model.predict(AHEAD, LEVELS)[:, None]).mean(axis=1)
    assert_allclose(shares, np.tile(LEVELS, (len(AHEAD), 1)), atol=0.035)
    correlation = np.corrcoef(draws[[5, 6, 13]])
    assert correlation[0, 1] == pytest.approx(0.75, abs=0.15)  # Two days of one random walk.
    assert 0.03 < correlation[1, 2] < 0.35  # Two shops on one day.
    total = model.predict_total(AHEAD, levels=LEVELS, n_samples=4000).to_numpy()[0]
    assert_allclose(total, np.quantile(draws.sum(axis=0), LEVELS), rtol=1e-3)


def test_answers_follow_the_rows_and_not_their_company(model):
    order = np.random.default_rng(0).permutation(len(AHEAD))[:20]
    some = AHEAD.iloc[order].rename(columns=str.upper)
    assert_allclose(model.predict(some, LEVELS), model.predict(AHEAD, LEVELS)[order], rtol=1e-6)
    assert_allclose(model.sample(some, 5, 1), model.sample(AHEAD, 5, 1)[order], rtol=1e-6)
    keys = AHEAD[["shop", "day"]].reset_index(drop=True)
    future = model.future().sort_values(["shop", "day"], ignore_index=True)
    pd.testing.assert_frame_equal(future, keys, check_dtype=False)


def test_targets_after_an_origin_change_nothing_that_is_forecast_from_it(model):
    forecast = model._model
    panel = forecast.history.until(forecast.history.origin, 150, 150)
    origin, changed = panel.origin - 30, copy.deepcopy(panel)
    changed.targets[:, -30:] *= -3
    changed.columns[:, :, -23:] = 0
    selection, tables = Selection(7, 7, 1, np.inf, 1, 0), []
    peers = forecast.features.peers(forecast.columns, panel)
    for rows, factor in ((panel, 1), (changed, -3)):
        others = copy.deepcopy(peers)
        others.targets[:, -30:] *= factor
        examples = Examples.of(forecast.columns, forecast.features, rows, others, selection)
        tables.append(examples.table(0, examples.rows).drop_columns(TARGET))
    _, origins, periods = examples.locate(np.arange(examples.rows))
    early, (before, after) = origins <= origin, tables
    assert (periods[early] > origin).sum() > 300
    pd.testing.assert_frame_equal(before.filter(early).to_pandas(), after.filter(early).to_pandas())
    assert not before.filter(~early).to_pandas().equals(after.filter(~early).to_pandas())


def test_a_panel_on_disk_and_in_parts_gives_the_same_model(monkeypatch):
    def answers():
        model = InfiniteForecaster(**SHOPS, max_iter=10).fit(
            *inputs_and_target(PAST[PAST["shop"] < 3])
        )
        return model.update(*inputs_and_target(AHEAD[:3])).predict(AHEAD[3:7], LEVELS)

    expected = answers()
    monkeypatch.setattr("itl_dist._util.disk_arrays.MEMORY_BYTES", 100)
    monkeypatch.setattr("itl_dist.forecasting.panel.PART_CELLS", 900)
    assert_allclose(answers(), expected, rtol=1e-6)


def test_a_past_column_is_read_only_up_to_the_origin():
    past = PAST.assign(leak=PAST["units"])
    model = InfiniteForecaster(**SHOPS, past_columns="leak").fit(*inputs_and_target(past))
    low, _, high = model.predict(AHEAD, LEVELS).T
    assert inside(AHEAD["units"], np.c_[low, high]).mean() > 0.75
    with pytest.raises(ItlError, match="no column 'leak'"):
        model.update(*inputs_and_target(AHEAD))


def test_a_stored_model_holds_its_history_and_updates_in_any_steps(model, tmp_path):
    model.save(tmp_path / "model")
    stored, (two_weeks, rest) = load(tmp_path / "model"), cut(LATER, 126)
    assert_array_equal(stored.sample(AHEAD, 3, 0), model.sample(AHEAD, 3, 0))
    for _, day in two_weeks.groupby("day"):
        stored.update(*inputs_and_target(day))
    model.update(*inputs_and_target(pd.concat([two_weeks, PAST]).sample(frac=1, random_state=0)))
    assert stored.summary_["origin"] == str(two_weeks["day"].max().date())
    assert_array_equal(stored.predict(cut(rest, 119)[0]), model.predict(cut(rest, 119)[0]))


def test_workers_and_the_order_of_rows_do_not_change_the_model(client):
    frame, settings = PAST[PAST["shop"] < 6], SHOPS | {"max_iter": 20}
    here = InfiniteForecaster(**settings, n_jobs=1).fit(*inputs_and_target(frame))
    parts = dd.from_pandas(frame.sample(frac=1, random_state=0, ignore_index=True), 3)
    there = InfiniteForecaster(**settings).fit(*inputs_and_target(parts), client=client)
    ahead = AHEAD[AHEAD["shop"] < 6]
    assert_array_equal(there.sample(ahead, 3, 0), here.sample(ahead, 3, 0))


def test_ragged_counts_with_gaps_and_dead_and_new_series():
    rng = np.random.default_rng(0)
    months = pd.date_range("2018-01-31", periods=60, freq="ME")
    frame = pd.MultiIndex.from_product([range(120), months], names=["part", "month"]).to_frame(
        False
    )
    rates = np.where(frame["part"] % 2, 0.1, 3.0)
    frame = frame.assign(units=rng.poisson(rates))[rng.random(len(frame)) < 0.9]
    frame = frame[frame["month"] >= months[frame["part"] % 40]]
    frame = frame[(frame["part"] != 0) | (frame["month"] < months[30])]
    model = InfiniteForecaster(horizon=3, time_column="month", series_columns="part", **QUICK)
    future = model.fit(*inputs_and_target(frame)).future()
    assert set(future["part"]) == set(range(1, 120))
    answers = model.predict(future, LEVELS)
    assert_array_equal(answers, answers.round())
    assert_allclose(answers[future["part"] % 2 == 1].mean(axis=0), [0, 0, 1], atol=0.45)
    assert_allclose(answers[future["part"] % 2 == 0].mean(axis=0), [0.5, 3, 6], atol=0.75)
    with pytest.warns(ItlWarning, match="no history for 1 of the rows"):
        dead, new = model.predict(future[:2].assign(part=[0, 999]), LEVELS)
    assert 1 <= dead[1] <= 5
    assert new[0] == 0 < 2 <= new[2]


def test_one_series_on_a_clock_of_numbers_finds_its_cycle():
    t = np.arange(1205)
    y = 5 * (t % 5 == 2) + np.random.default_rng(0).normal(0, 0.3, len(t))
    model = InfiniteForecaster(horizon=5, time_column="t", **QUICK)
    model.fit(pd.DataFrame({"t": t[:-5]}), y[:-5])
    assert_allclose(model.predict(model.future()), [0, 0, 5, 0, 0], atol=0.5)


def test_a_placeholder_date_and_a_wild_target_are_left_out():
    frame = PAST[PAST["shop"] < 4].astype({"day": "datetime64[s]"})
    frame.loc[5, "day"], frame.loc[398, "units"] = np.datetime64("9999-12-31"), 1e20
    with pytest.warns(ItlWarning) as said:
        model = InfiniteForecaster(**SHOPS).fit(*inputs_and_target(frame))
    assert {"unusable_rows", "wild_targets"} <= {notice.message.kind for notice in said}
    assert_allclose(model.predict(AHEAD[:7]), AHEAD["units"][:7], atol=12)


@pytest.mark.parametrize(
    ("spoil", "settings", "message"),
    [
        (
            lambda rows: pd.concat([rows, rows[3:4]]),
            {},
            "duplicate rows for shop '0', day 2024-01-04",
        ),
        (lambda rows: rows, {"series_columns": None}, "duplicate rows .* series_columns"),
        (
            lambda rows: rows.assign(day=rows["day"] + pd.to_timedelta(1 * (rows.index == 9), "h")),
            {},
            "irregular",
        ),
        (lambda rows: rows[:6], {}, "spans 6 periods of 1 day"),
        (lambda rows: rows, {"horizon": None}, "horizon: say how many"),
        (lambda rows: rows, {"horizon": 5000}, "horizon=5000"),
        (lambda rows: rows, {"time_column": "when"}, "time_column: no column 'when'"),
        (lambda rows: rows, {"past_columns": ["shop"]}, "'shop' is named twice"),
        (lambda rows: rows, {"bounds": (0, 50)}, "outside the bounds"),
    ],
)
def test_bad_tables_are_refused_by_name(spoil, settings, message):
    with pytest.raises(ItlError, match=message):
        InfiniteForecaster(**SHOPS | settings).fit(*inputs_and_target(spoil(PAST)))


def test_bad_questions_are_refused_by_name(model):
    with pytest.raises(ItlError, match=r"past the horizon.* 7 periods, from 2025-02-04"):
        model.predict(LATER)
    with pytest.raises(ItlError, match="is not after the origin"):
        model.predict(PAST)
    with pytest.raises(ItlError, match="no column 'promoted'"):
        model.predict(model.future())
    with pytest.raises(ItlError, match=r"cannot total .* 'region'"):
        model.predict_total(AHEAD, "region")
    with pytest.raises(ItlError, match="jumps from 2025-02-03 to 2035"):
        model.update(*inputs_and_target(AHEAD.assign(day=AHEAD["day"] + pd.DateOffset(years=10))))
    assert model.summary_["origin"] == "2025-02-03"
