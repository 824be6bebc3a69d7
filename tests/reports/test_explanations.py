"""Pictures of contributions, effects and rounds, and explanations for shap."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from itl_dist import InfiniteQuantileRegressor, ItlError
from itl_dist.estimators.base import model_of, sample_rows
from itl_dist.inference.metrics import Totals
from itl_dist.reports import plot_contributions, plot_effect, plot_rounds, to_shap
from itl_dist.reports.page import render

ROUNDS = [
    {"round": 1, "adds": "trees", "features": 900, "loss": 3.4, "kept": True},
    {"round": 2, "adds": "network", "features": 964, "loss": 3.2, "kept": True},
    {"round": 3, "adds": "trees", "features": 1800, "loss": 3.3, "kept": False},
]


def with_rounds(estimator, rounds):
    model = model_of(estimator)
    return copy.copy(estimator)._adopt(replace(model, summary=model.summary | {"rounds": rounds}))


def lines(ax):
    ax.figure.draw_without_rendering()
    return {line.get_label(): line.get_xydata() for line in ax.lines}


@pytest.mark.filterwarnings("ignore:Glyph")
def test_contributions_step_from_the_base_to_the_answer(quantiles, sales):
    row = sales[0][:1]
    ax = plot_contributions(quantiles, row, 0.9, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    first, *_, last = ax.patches
    assert first.get_x() == pytest.approx(quantiles.explain(row, 0.9)["base"].item())
    assert last.get_x() + last.get_width() == pytest.approx(quantiles.predict(row, 0.9).item())
    with pytest.raises(ItlError, match="one row, but X has 2"):
        plot_contributions(quantiles, sales[0][:2])


def test_an_effect_has_a_line_for_each_level(quantiles, sales):
    X, price = sales[0][:100], sales[0].columns[0]
    found = lines(plot_effect(quantiles, X, price, ax=Figure().add_subplot()))
    assert list(found) == ["0.1", "0.5", "0.9", "mean"]
    value, answer = found["0.9"][3]
    assert answer == pytest.approx(quantiles.predict(X.assign(**{price: value}), 0.9).mean())


def test_rounds_are_marked_by_what_they_added(quantiles):
    found = lines(plot_rounds(with_rounds(quantiles, ROUNDS), ax=Figure().add_subplot()))
    marks = [found[name].tolist() for name in ("trees", "network", "trees, not kept")]
    assert marks == [[[1, 3.4]], [[2, 3.2]], [[3, 3.3]]]
    with pytest.raises(ItlError, match="recorded no rounds"):
        plot_rounds(with_rounds(quantiles, []))


def test_the_page_shows_effects_every_calibrated_group_and_rounds():
    random = np.random.default_rng(0)
    X = {"x": random.random(400), "zone": random.integers(100, 112, 400)}
    y = X["x"] + random.normal(size=400)
    estimator = InfiniteQuantileRegressor(
        kernel="linear", validation_fraction=0, monotonic_cst={"x": 1}
    )
    estimator = with_rounds(estimator.fit(X, y).calibrate(X, y, by="zone"), ROUNDS)
    model, sample = model_of(estimator), sample_rows(estimator, X, y, None, 400)
    page = render(model, Totals.of(model, sample).scores(model.task), None, sample, [])
    assert 'alt="Effect of x"' in page
    assert "never to fall as x rises" in page
    assert "zone (calibrated by group)" in page
    assert all(f"<th>{zone}</th>" in page for zone in range(100, 112))
    assert 'alt="Held-out loss by round"' in page


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shap_draws_an_explanation(old, frame):
    import shap
    from matplotlib import pyplot

    explanation = to_shap(old, frame[:20], 0.9)
    assert explanation.feature_names == ["x", "shop", "size"]
    totals = explanation.base_values + explanation.values.sum(axis=1)
    assert_allclose(totals, old.predict(frame[:20], 0.9))
    shap.plots.waterfall(explanation[0], show=False)
    shap.plots.beeswarm(explanation, show=False)
    pyplot.close("all")
