"""What a planner asks, of Poisson sales whose answers are known."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import poisson

from itl_dist import ItlError, reports
from itl_dist.forecasting.scores import pooled
from tests.fixtures.series import cut, forecaster_of, inputs_and_target, sales

RATES = np.geomspace(0.5, 20, 24)
PROMOTED = np.random.default_rng(1).random((24, 414)) < 0.2
TRUTH = RATES[:, None] * (1 + PROMOTED)
TABLE = sales(TRUTH, 414).assign(promoted=PROMOTED.ravel(), shelf=np.repeat(np.arange(24) % 2, 414))
PAST, LATER = cut(TABLE, 14)
AHEAD = cut(LATER, 7)[0]
MEANS = TRUTH[:, -14:-7]
PLAN = pd.DataFrame(
    {
        "item": TABLE["item"].unique(),
        "lead_time": 1 + np.arange(24) % 7,
        "service_level": np.tile([0.5, 0.9, 0.98], 8),
    }
)


@pytest.fixture(scope="module")
def model(few_examples):
    return forecaster_of(PAST)


def test_means_are_right_and_add_up(model):
    means = model.predict_mean(AHEAD)
    assert means.sum() == pytest.approx(MEANS.sum(), rel=0.03)
    assert_allclose(means, model.sample(AHEAD, 20_000, 0).mean(axis=1), rtol=0.04)
    by_week = model.predict_total(
        AHEAD.assign(week=AHEAD["day"].dt.day // 20), ["shelf", "week"], ["mean", 0.5]
    )
    assert by_week.shape == (4, 2)
    assert by_week["mean"].sum() == pytest.approx(means.sum())


def test_totals_at_every_height_come_from_one_set_of_scenarios(model):
    draws = pd.DataFrame(model.sample(AHEAD, 2000, 0))
    for by in ("item", "shelf"):
        sums = draws.groupby(AHEAD[by].to_numpy()).sum()
        assert_array_equal(
            model.predict_total(AHEAD, by, 0.9)[0.9],
            np.quantile(sums, 0.9, axis=1, method="inverted_cdf"),
        )


def test_each_item_gets_the_quantity_for_its_own_lead_time_and_service_level(model):
    found = model.predict_lead_time(PLAN.assign(note="x"), TABLE)
    assert list(found) == [*PLAN, "note", "mean", "quantity"]
    truth = MEANS.cumsum(axis=1)[np.arange(24), PLAN["lead_time"] - 1]
    assert_allclose(found["mean"], truth, rtol=0.12, atol=0.5)
    assert_allclose(found["quantity"], poisson.ppf(PLAN["service_level"], truth), rtol=0.12, atol=1)
    rows = AHEAD[AHEAD["item"] == "i17"][:4]
    assert found["quantity"][17] == model.predict_total(rows, levels=0.98).iloc[0, 0]
    some = model.predict_lead_time(PLAN.iloc[[17, 3, 17]].assign(lead_time=[4, 0, 4]), AHEAD)
    assert some["quantity"].tolist() == [found["quantity"][17], 0, found["quantity"][17]]


@pytest.mark.parametrize(
    ("plan", "future", "message"),
    [
        (PLAN.assign(lead_time=8), AHEAD, "'i00' has a lead time of 8, but this model forecasts 7"),
        (PLAN.assign(lead_time=1.5), AHEAD, "whole number of periods, but item 'i00' has 1.5"),
        (PLAN.assign(lead_time=None), AHEAD, "has none"),
        (PLAN.assign(service_level=95), AHEAD, "between 0 and 1, as 0.95 does"),
        (PLAN.drop(columns="lead_time"), AHEAD, "the plan: no column 'lead_time'"),
        (PLAN, None, "needs 'promoted' for the periods ahead"),
        (PLAN, AHEAD[AHEAD["day"] != "2025-03-18"], "'i01' .* lack 2025-03-18"),
        (PLAN, pd.concat([AHEAD, AHEAD]), "item 'i00', day 2025-03-17 more than once"),
    ],
)
def test_a_wrong_plan_is_refused_by_name(model, plan, future, message):
    with pytest.raises(ItlError, match=message):
        model.predict_lead_time(plan, future)


def test_rows_that_are_pasted_twice_are_refused_in_a_total(model):
    twice = pd.concat([AHEAD.assign(case=1), AHEAD.assign(case=2)])
    with pytest.raises(ItlError, match="item 'i00', day 2025-03-17 more than once"):
        model.predict_total(twice, "item")
    assert model.predict_total(twice, "case").nunique().tolist() == [1]


@pytest.mark.parametrize("level", ["mean", 0.9])
def test_an_explanation_adds_up_and_credits_the_right_column(model, level):
    parts = model.explain(AHEAD, level)
    assert list(parts) == ["base", "history", "calendar", "promoted", "shelf"]
    assert_allclose(
        parts.sum(axis=1),
        model.predict_mean(AHEAD) if level == "mean" else model.predict(AHEAD, level),
    )
    assert_allclose(model.explain(AHEAD[30:33], level), parts[30:33], atol=1e-5)
    assert not parts["shelf"].any()
    assert not parts["promoted"][~AHEAD["promoted"]].any()
    if level == "mean":
        rates = np.repeat(RATES, 7)
        assert_allclose(parts["base"] + parts["history"], rates, rtol=0.12, atol=0.2)
        assert parts["promoted"].sum() == pytest.approx(rates[AHEAD["promoted"]].sum(), rel=0.1)


def test_scores_are_what_their_definitions_give(model):
    scores, y = model.evaluate(*inputs_and_target(AHEAD), by="shelf"), AHEAD["units"].to_numpy()
    levels, history = np.array(scores["levels"]), PAST["units"].to_numpy().reshape(24, -1)
    answers, unit = (
        model.predict(AHEAD, levels),
        np.abs(history[:, 7:] - history[:, :-7]).mean(axis=1).repeat(7),
    )

    def loss(quantiles):
        return np.maximum(
            levels * (y[:, None] - quantiles), (levels - 1) * (y[:, None] - quantiles)
        ).mean(axis=1)

    errors, recent = (
        np.abs(y - answers[:, 4]),
        np.quantile(history[:, -56:], levels, axis=1, method="nearest"),
    )
    expected = {
        "bias": model.predict_mean(AHEAD).sum() / y.sum() - 1,
        "wape": errors.sum() / y.sum(),
        "mase": np.mean(errors / unit),
        "scaled_quantile_loss": np.mean(2 * loss(answers) / unit),
        "recent_loss": loss(recent.T.repeat(7, axis=0)).mean(),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert_allclose(scores["service"], (y[:, None] <= answers).mean(axis=0))
    assert_allclose(scores["by_step"]["mase"], (errors / unit).reshape(24, 7).mean(axis=0))
    assert scores["by_segment"]["segment"] == ["shelf: 0", "shelf: 1"]
    assert scores["by_segment"]["wape"][1] == pytest.approx(
        errors[AHEAD["shelf"] == 1].sum() / y[AHEAD["shelf"] == 1].sum()
    )
    assert scores["by_method"]["wape"][1] == pytest.approx(
        np.abs(y - history[:, -7:].ravel()).sum() / y.sum()
    )
    halves = [
        model.evaluate(*inputs_and_target(rows), by="shelf") for _, rows in AHEAD.groupby("shelf")
    ]
    assert {name: pooled(halves)[name] for name in expected} == pytest.approx(expected)


def test_the_plots_draw_a_forecaster_or_say_that_they_do_not(model):
    X, y = inputs_and_target(AHEAD)

    def axes():
        return Figure().add_subplot()

    fan = reports.plot_fan(model, X[:7], y[:7], ax=axes())
    assert_array_equal(fan.lines[0].get_ydata(), model.predict(X[:7]))
    assert_array_equal(fan.lines[1].get_ydata(), TABLE["units"][379:407])
    total = reports.plot_fan(model, X, ax=axes()).lines[0].get_ydata()
    assert_array_equal(total, model.predict_total(X, "day")[0.5])
    scores = model.evaluate(X, y)
    assert_allclose(
        reports.plot_loss(model, X, y, ax=axes()).lines[-1].get_ydata(), scores["by_step"]["loss"]
    )
    assert reports.plot_calibration(model, X, y, ax=axes()).lines
    assert len(reports.plot_calibration(model, X, y, by="shelf", ax=axes()).get_yticks()) == 2
    assert len(reports.plot_contributions(model, X[:1], "mean", ax=axes()).patches) == 4
    assert reports.plot_convergence(model, ax=axes()).lines
    for plot, rest in (
        (reports.plot_importance, y),
        (reports.plot_rates, y),
        (reports.plot_effect, "shelf"),
        (reports.to_shap, 0.5),
    ):
        with pytest.raises(ItlError, match="not for a forecaster"):
            plot(model, X, rest)
