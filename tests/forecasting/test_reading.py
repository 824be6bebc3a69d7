"""A table as it is exported gives the panel that the clean table does."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist import InfiniteForecaster, ItlError, ItlWarning
from itl_dist.data.rows import Roles
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators.forecaster import series_settings
from itl_dist.estimators.storable import job_for
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.forecasting.fitting.table import read_panel
from tests.fixtures.series import cut, forecaster_of, inputs_and_target, long_table, sales

pytestmark = pytest.mark.usefixtures("few_examples")

SLOW = sales(np.r_[20, 25, np.linspace(0.2, 2, 18)])
SLOW.loc[SLOW["day"] == SLOW["day"].min(), "units"] += 1
LAST = SLOW["day"].max()


def read(frame, weight=None, **settings):
    """The panel of a table, and the kinds of its notices."""
    model = InfiniteForecaster(horizon=7, time_column="day", series_columns=["item"], **settings)
    roles = Roles(tuple(frame.columns.difference(["units", weight], sort=False)), "units", weight)
    job = job_for(
        model, TableSource(pa.table(frame.reset_index(drop=True))), roles, ThreadExecutor(1)
    )
    with warnings.catch_warnings(record=True, action="always") as said:
        _, panel, _ = read_panel(job, series_settings(model))
    return panel, {notice.message.kind for notice in said}


def matrix(frame):
    return frame.pivot(index="item", columns="day", values="units").to_numpy(copy=True)


def receipts(frame):
    lines = frame.loc[frame.index.repeat(frame["units"].astype(int))].assign(units=1.0)
    seconds = np.random.default_rng(0).integers(8 * 3600, 20 * 3600, len(lines))
    return lines.assign(day=lines["day"] + pd.to_timedelta(seconds, "s")).sample(
        frac=1, random_state=0
    )


@pytest.mark.parametrize("unit", ["count", "fixed price", "varied prices"])
def test_an_export_of_sales_alone_gets_its_zeros_back(unit):
    prices = {
        "count": 1,
        "fixed price": 9.99,
        "varied prices": np.random.default_rng(0).gamma(3, 4, len(SLOW)),
    }
    whole = SLOW.assign(units=SLOW["units"] * prices[unit])
    panel, said = read(whole[whole["units"] > 0])
    assert_array_equal(panel.targets, matrix(whole))
    assert said == {"absent_as_zero"}


def test_filled_rows_get_the_columns_that_they_would_have_had():
    day = SLOW["day"].dt.day
    whole = SLOW.assign(
        event=np.where(day == 5, "fair", None), price=SLOW["item"].str[1:].astype(float)
    )
    whole.loc[day.isin([9, 19]), "event"] = "market"
    assert_array_equal(read(whole[whole["units"] > 0])[0].columns, read(whole)[0].columns)


def test_gaps_in_readings_or_beside_written_zeros_stay_unknown():
    rng = np.random.default_rng(0)
    walks = np.exp(3 + 0.1 * rng.normal(size=(20, 200)).cumsum(axis=1)).ravel()
    inner = (SLOW["day"] > SLOW["day"].min()) & (SLOW["day"] < LAST)
    lost = inner & (rng.random(len(SLOW)) < 0.1)
    for whole in (SLOW, SLOW.assign(units=walks), sales(np.full(20, 50.0))):
        panel, said = read(whole[~lost])
        assert_array_equal(panel.targets, matrix(whole.assign(units=whole["units"].mask(lost))))
        assert said == {"absent_as_unknown"}


def test_the_setting_decides_what_an_absent_row_means_but_not_a_blank_or_weightless_one():
    whole = SLOW.assign(weight=1.0 * (SLOW.index != 450))
    whole.loc[[450, 451], "units"] = 3, np.nan
    rows, expected = whole[whole["units"] != 0], matrix(whole)
    expected[2, 50] = np.nan
    assert_array_equal(read(rows, "weight", missing_periods="zero")[0].targets, expected)
    unknown = read(rows, "weight", missing_periods="unknown")[0].targets
    assert_array_equal(unknown, np.where(expected == 0, np.nan, expected))


def test_missing_reports_are_not_zeros_even_in_an_export_of_sales():
    late = (SLOW["item"] == "i00") & (SLOW["day"] > LAST - pd.Timedelta(days=10))
    lost = SLOW["day"].between("2025-01-06", "2025-01-12")
    panel, said = read(SLOW[(SLOW["units"] > 0) & ~late & ~lost])
    assert_array_equal(panel.targets, matrix(SLOW.assign(units=SLOW["units"].mask(late | lost))))
    assert "late_series" in said


def test_one_shop_that_closes_on_sundays_sells_nothing_then():
    whole = sales(np.full(3, 50.0))
    closed = (whole["item"] == "i01") & (whole["day"].dt.day_of_week == 6)
    assert_array_equal(
        read(whole[~closed])[0].targets, matrix(whole.assign(units=whole["units"] * ~closed))
    )


def test_receipts_are_refused_by_name_or_added_up():
    lines = receipts(SLOW)
    for rows in (
        lines,
        lines.drop_duplicates(["item", "day"]),
        lines.assign(day=lines["day"].dt.floor("D")),
    ):
        with pytest.raises(ItlError, match="frequency"):
            read(rows)
    panel, said = read(lines.assign(price=lines["day"].dt.day), frequency="D")
    assert_array_equal(panel.targets, matrix(SLOW))
    assert_allclose(panel.columns[0, 0], SLOW["day"].dt.day[:200])
    assert said == {"summed_rows", "absent_as_zero"}


def test_a_week_that_has_only_begun_is_left_out():
    days = SLOW[SLOW["day"] < LAST - pd.Timedelta(days=3)]
    panel, said = read(days, frequency="W")
    weeks = days.pivot(index="day", columns="item", values="units").resample("W").sum()
    assert_array_equal(panel.targets, weeks[1:-1].T)
    assert "partial_periods" in said


@pytest.mark.parametrize("years", [-100, 1])
def test_a_mistyped_year_does_not_stretch_the_panel(years):
    rows = SLOW.copy()
    rows.loc[50, "day"] += pd.DateOffset(years=years)
    panel, said = read(rows)
    assert panel.targets.shape == (20, 200)
    assert "stray_times" in said


def test_a_giant_series_is_not_wild():
    sizes = np.r_[np.full(39, 100.0), 2e7][:, None] + np.arange(40)
    panel, said = read(long_table(pd.date_range("2020-01-01", periods=40, freq="MS"), sizes))
    assert_array_equal(panel.targets, sizes)
    assert not said


@pytest.fixture(scope="module")
def exported():
    past = cut(SLOW, 14)[0]
    with pytest.warns(ItlWarning, match="count as zero"):
        return forecaster_of(past[past["units"] > 0], max_iter=10)


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
def test_updates_of_sales_alone_get_their_zeros_too(exported):
    model = InfiniteForecaster._around(exported._model)
    later = cut(SLOW, 14)[1]
    for _, day in later[later["units"] > 0].groupby("day"):
        model.update(*inputs_and_target(day))
    assert_array_equal(model._model.history.targets, matrix(SLOW))


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("day", pd.Timedelta(days=365)),
        ("day", pd.Timedelta(days=20)),
        ("units", 1e6),
        ("units", 300),
    ],
)
def test_one_wrong_row_does_not_ruin_an_update(exported, column, change):
    week = cut(cut(SLOW, 14)[1], 7)[0].reset_index(drop=True)
    wrong = week.copy()
    wrong.loc[6, column] += change
    with warnings.catch_warnings(action="ignore"):
        right, found = (
            InfiniteForecaster._around(exported._model).update(*inputs_and_target(it))
            for it in (week, wrong)
        )
    ahead = right.future()
    pd.testing.assert_frame_equal(found.future(), ahead)
    assert found.predict_mean(ahead[:7]).sum() == pytest.approx(7 * 20, rel=0.2)


def test_an_update_of_one_stray_row_is_refused(exported):
    with pytest.raises(ItlError, match="jumps to 2026-03-30"):
        exported.update(
            pd.DataFrame({"item": ["i00"], "day": [LAST + pd.DateOffset(years=1)]}), [3]
        )
