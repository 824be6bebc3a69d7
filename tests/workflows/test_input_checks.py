"""The checks on inputs and on a first run's newest days, with no fit."""

import numpy as np
import pandas as pd
import pytest

from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.retrain.data_checks.screen import screen
from itl_dist.workflows.retrain.data_checks.wording import describe, left_out
from itl_dist.workflows.retrain.gate import judge
from tests.fixtures.spoiled import LAST_DAY, job_of, shops, spoil

TIMES = pytest.mark.parametrize("time", ["day", None])
SWAP = {"A": "D", "D": "A"}


def screened(rows, time, earlier=None, **options):
    stored = earlier and (earlier.ledger, earlier.keys)
    return screen(job_of(rows, time, **options), Gate(), None, stored)


def nights(rows, time, first):
    """The screening of each night from the day ``first`` on."""
    found = None
    for day in rows["day"].unique()[first - 1 :]:
        yield (found := screened(rows[rows["day"] <= day], time, found))


@TIMES
@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("temp", lambda x: x * 1.8 + 32, "'temp'"),
        ("temp", lambda x: -x, "'temp' lies around -1"),
        ("pressure", lambda x: x / 10, "'pressure'"),
        ("pressure", lambda x: x * 0, "'pressure'"),
        ("shop", lambda x: x.replace({"A": "Alpha"}), "such as 'Alpha', and lacks usual ones"),
        ("shop", lambda x: x.replace(SWAP), "'shop' has swapped values"),
        ("y", lambda y: y * 0, "'y' is 0"),
        ("y", lambda y: y.to_numpy()[::-1], "'y' no longer follows"),
    ],
)
def test_a_spoiled_day_is_left_out_by_a_later_run_and_by_a_first(time, column, change, words):
    rows = spoil(shops(), column, change)
    later = screened(rows, time, screened(rows[:-40], time))
    first = screened(rows, time)
    assert words in describe(*later.outcome.faults)
    assert first.outcome.faults == [], "there is no version to keep, so nothing is held"
    (note,) = left_out(first.outcome.left_out)
    assert words in note
    assert LAST_DAY in note
    for found in (later, first):
        assert np.flatnonzero(found.left_out.get(rows.index.to_numpy())).tolist() == [
            *rows.index[-40:]
        ]


@pytest.mark.parametrize("target", [None, "label"])
def test_inputs_are_checked_without_a_numeric_target(target):
    rows = spoil(shops(), "temp", lambda x: x * 100)
    rows = rows.assign(label=np.where(rows.pop("y") > 150, "high", "low"))
    (fault,) = screened(rows, "day", target=target).outcome.left_out
    assert (fault.column, fault.batch) == ("temp", LAST_DAY)


def test_a_swap_is_found_where_another_input_explains_the_target():
    rows = shops().assign(area=lambda rows: rows["shop"].map({"A": 1, "B": 2, "C": 4, "D": 7}))
    rows = spoil(rows.eval("y = y + 50 * area"), "shop", lambda x: x.replace(SWAP))
    (fault,) = screened(rows, "day").outcome.left_out
    assert "'shop' has swapped values" in describe(fault)


def test_a_first_run_finds_other_units_on_an_old_day():
    rows = spoil(shops(), "temp", lambda x: x * 100, ["2021-03-10"])
    assert [fault.batch for fault in screened(rows, "day").outcome.left_out] == ["2021-03-10"]


def test_a_history_that_is_exported_in_other_units_is_a_fault():
    found = screened(shops().eval("temp = temp * 100"), "day", screened(shops(), "day"))
    assert "as a whole, column 'temp' is 100 times" in describe(*found.outcome.faults)


@TIMES
def test_seasons_trends_promotions_and_calendars_hold_no_night(time):
    rng, rows = np.random.default_rng(0), shops(36).sample(frac=0.9, random_state=0).sort_index()
    k = rows.index.to_numpy() // 40
    day = pd.Timestamp("2021-12-02") + pd.to_timedelta(k, "D")
    discount = rows["price"] * np.where(k == 28, 0.6, 0)
    rows = rows.assign(
        day=day,
        number=rows.index,
        year=day.year,
        month=day.month_name(),
        day_of_year=day.day_of_year,
        cooling=30 - k + rng.normal(size=len(k)),
        users=1.03**k * rng.lognormal(0, 0.1, len(k)),
        rain=(rng.exponential(5, 36) * (rng.random(36) < 0.3))[k],
        promotion=k == 28,
        price=rows["price"] - discount,
        y=rows["y"] + 15 * discount,
        shop=rows["shop"].mask((k > 32) & (rows.index % 5 == 0), "opened"),
    )
    assert [found.left_out for found in nights(rows, time, 26)] == [None] * 11


def test_a_lasting_change_that_the_target_follows_holds_no_night():
    rows = shops(34)
    rise = 30 * (rows.index >= 30 * 40)
    rows = rows.assign(temp=rows["temp"] + rise, y=rows["y"] + 2 * rise)
    assert [found.left_out for found in nights(rows, "day", 30)] == [None] * 5


def test_a_lasting_new_name_is_accepted_and_its_rows_come_back():
    rows = shops(38)
    rows.loc[30 * 40 :, "shop"] = rows["shop"].replace({"A": "Alpha"})
    left = [len(found.outcome.faults + found.outcome.left_out) for found in nights(rows, "day", 30)]
    assert left == [0, 1, 2, 3, 4, 5, 6, 0, 0]


@pytest.mark.parametrize(
    ("coverage", "noise", "words"),
    [
        ([0.1, 0.5, 0.5], 0, "off by 0.400"),
        ([0.1, 0.5, 0.5], 0.2, "off by 0.400"),
        ([0.24, 0.5, 0.76], 0, "0.280 short"),
    ],
)
def test_bad_coverage_is_held_though_the_current_version_is_worse(coverage, noise, words):
    levels = [0.1, 0.5, 0.9]
    error = np.abs(np.subtract(coverage, levels)).max()
    scores = {
        "rows": 2000,
        "effective_rows": 2000,
        "skill_error": 0,
        "coverage_noise": noise,
        "new": {"rows": 0},
        "candidate": {"skill": 1, "levels": levels, "coverage": coverage, "coverage_error": error},
        "current": {"coverage_error": 0.8},
    }
    (reason,) = judge(Gate(), {"stop": "converged", "objective": []}, scores, {}, True)
    assert words in reason
