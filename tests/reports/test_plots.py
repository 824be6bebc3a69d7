import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from itl_dist import ItlError, reports


@pytest.fixture
def ax():
    """Axes that must also render, with the user's dollar signs in them."""
    figure = Figure()
    yield figure.add_subplot()
    figure.savefig(io.BytesIO(), format="svg")


def line(ax, label):
    return next(it for it in ax.lines if it.get_label() == label)


def test_the_fan_shows_predict_along_a_column(quantiles, sales, ax):
    X, y = (it[:100] for it in sales)
    reports.plot_fan(quantiles, X, y, along="day", levels=[0.9, 0.5, 0.1], ax=ax)
    assert (line(ax, "0.5").get_xdata() == X["day"]).all()
    assert_allclose(line(ax, "0.5").get_ydata(), quantiles.predict(X))
    assert_allclose(line(ax, "observed").get_ydata(), y)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(quantiles.predict(X, [0.1, 0.9])))


def test_the_fan_needs_no_targets_and_no_axes(quantiles, sales):
    ax = reports.plot_fan(quantiles, sales[0][:50])
    pyplot.close(ax.figure)
    assert_allclose(line(ax, "0.5").get_ydata(), np.sort(quantiles.predict(sales[0][:50])))


def test_calibration_shows_the_share_outside(level_sets, sales, ax):
    drawn = line(reports.plot_calibration(level_sets, sales[0], ax=ax), "this model")
    outside = level_sets.predict(sales[0], drawn.get_xdata()) < 0
    assert_allclose(drawn.get_ydata()[1:], outside.mean(axis=0)[1:])


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_segment_that_is_off_stands_out(quantiles, sales, ax):
    X, y = sales
    shop = X.iloc[:, 1]
    reports.plot_calibration(quantiles, X, y - 99 * (shop == "a $^$"), by=shop.name, ax=ax)
    medians = np.reshape([float(it.get_text()) for it in ax.texts], (3, 9))[:, 4]
    off = np.array([it.get_text().startswith("a $^$") for it in ax.get_yticklabels()])
    assert medians[off] == 50
    assert np.abs(medians[~off]).max() < 12


def test_cost_curves(costs, sales, ax):
    X, y = sales[0], (sales[1] > 2).to_numpy()
    levels = np.arange(-9, 10) / 10
    flags = costs.predict(X, levels)
    cost = (flags != y[:, None]) * np.where(y[:, None], 1 + levels, 1 - levels) / 2
    assert_allclose(
        line(reports.plot_loss(costs, X, y, ax=ax), "this model").get_ydata(), cost.mean(0)
    )
    rates = reports.plot_rates(costs, X, y, ax=ax)
    assert_allclose(line(rates, "sensitivity").get_ydata(), flags[y].mean(axis=0))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_importance_leads_with_the_column_that_matters(quantiles, sales, ax):
    reports.plot_importance(quantiles, *sales, ax=ax)
    assert ax.get_yticklabels()[0].get_text() == sales[0].columns[0]


def test_convergence(quantiles, ax):
    drawn = line(reports.plot_convergence(quantiles, ax=ax), "converged")
    assert_allclose(drawn.get_ydata(), quantiles.summary_["solver"]["objective"])


def test_a_plot_that_does_not_apply_says_why(quantiles, costs, sales, ax):
    X, y = sales
    for draw, cause in [
        (lambda: reports.plot_fan(costs, X), "has no fan"),
        (lambda: reports.plot_fan(quantiles, X, along="cost", ax=ax), "no column 'cost'"),
        (lambda: reports.plot_fan(quantiles, X, along=X.columns[1], ax=ax), "holds categories"),
        (lambda: reports.plot_calibration(costs, X, y > 2), "promise no share"),
        (lambda: reports.plot_rates(quantiles, X, y), "has no rates"),
    ]:
        with pytest.raises(ItlError, match=cause):
            draw()


def test_plots_take_the_spellings_that_predict_takes(quantiles, sales, ax):
    X, y = (part[:100] for part in sales)
    respelled = X.rename(columns={"day": "Day "})
    reports.plot_fan(quantiles, respelled, y, along="Day ", ax=ax)
    assert_allclose(line(ax, "0.5").get_ydata(), quantiles.predict(X))
    axes = Figure().subplots(2)
    reports.plot_calibration(quantiles, respelled, y, by="DAY", ax=axes[0])
    reports.plot_calibration(quantiles, X, y, by="day", ax=axes[1])
    found, expected = ([text.get_text() for text in panel.texts] for panel in axes)
    assert found == expected != []
