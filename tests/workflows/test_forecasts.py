"""A forecaster in the commands, the report and the nightly run."""

import io
import json

import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose

from itl_dist import load
from itl_dist.storage.registry.versions import Registry
from tests.fixtures.project import Project
from tests.fixtures.series import QUICK, cut, inputs_and_target, sales, shops
from tests.reports.test_page import Page

pytestmark = pytest.mark.usefixtures("few_examples")

ROWS = shops(days=170)
PAST, LATER = cut(ROWS, 14)
AHEAD = cut(LATER, 7)[0]
MODEL = {
    "task": "forecast",
    "time_column": "day",
    "series_columns": ["shop"],
    "horizon": 7,
    **QUICK,
}
FLAGS = "--task forecast --target units --time day --series shop --horizon 7 --config quick.yaml"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "quick.yaml").write_text(yaml.safe_dump({"model": QUICK}))
    for name, rows in {"past": PAST, "later": LATER, "ahead": AHEAD.drop(columns="units")}.items():
        named = rows.assign(shop=rows["shop"].map("<b>{:03}".format))
        named.to_csv(f"{name}.csv", sep=";", decimal=",", index=False)
    return tmp_path


def test_the_commands_agree_with_the_estimator(files, itl):
    def table(line):
        return pd.read_csv(io.StringIO(itl(line)[0]))

    assert "12 series in steps of 1 day" in itl(f"fit past.csv {FLAGS} --out m")[1]
    model, ahead = load("m"), AHEAD.assign(shop=AHEAD["shop"].map("<b>{:03}".format))
    rows = table("forecast m ahead.csv --levels 0.1,0.9 --samples 2")
    assert list(rows) == ["shop", "day", "q0.1", "q0.9", "sample1", "sample2"]
    assert_allclose(rows.iloc[:, 2:4], model.predict(ahead, [0.1, 0.9]))
    assert_allclose(rows.iloc[:, 4:], model.sample(ahead, 2, 0))
    assert_allclose(table("predict m ahead.csv --levels 0.1")["q0.1"], rows["q0.1"])
    totals = table("forecast m ahead.csv --levels 0.95 --total-by shop").set_index("shop")
    expected = model.predict_total(ahead, "shop", 0.95)
    assert_allclose(totals.loc[expected.index], expected)
    assert_allclose(table("forecast m ahead.csv --total"), model.predict_total(ahead))

    scores = json.loads(itl("evaluate m later.csv --json --report page.html")[0])
    assert (scores["rows"], scores["by_step"]["rows"]) == (168, [24] * 7)
    assert scores["loss"] < scores["naive_loss"]
    page = Page((files / "page.html").read_text())
    assert {"Fan", "Loss by step", "Coverage by step"} <= page.pictures.keys()
    assert "b" not in page.tags
    assert any(text.startswith("shop <b>0") for text in page.pictures["Fan"])

    assert "'promoted' for the periods ahead" in itl("forecast m", fails=True)[1]
    assert (
        "calibrated by its fit alone"
        in itl("calibrate m ahead.csv --target promoted --out n", fails=True)[1]
    )
    assert "origin is 2024-06-18" in itl("update m later.csv --out m")[1]
    assert "not after the origin" in itl("forecast m ahead.csv", fails=True)[1]
    assert "nothing to score" in itl("evaluate m later.csv", fails=True)[1]


def test_a_backtest_counts_periods_and_a_forecast_needs_no_file(files, itl):
    found = json.loads(itl(f"backtest past.csv {FLAGS} --drop promoted --folds 2 --json")[0])
    assert [fold["origin"] for fold in found["folds"]] == ["2024-05-21", "2024-05-28"]
    assert [fold["training_rows"] for fold in found["folds"]] == [12 * 142, 12 * 149]
    assert found["overall"]["rows"] == 168
    assert found["overall"]["by_step"]["rows"] == [24] * 7
    itl(f"fit past.csv {FLAGS} --past promoted --out m")
    lines = itl("forecast m")[0].splitlines()
    assert (len(lines), lines[1].split(",")[:2]) == (1 + 12 * 7, ["<b>000", "2024-06-05"])
    assert (
        "add --task forecast"
        in itl("fit past.csv --target units --horizon 7 --out n", fails=True)[1]
    )


def test_nights_promote_hold_and_move_the_origin(tmp_path):
    project, nights = Project(tmp_path), iter(LATER.groupby("day"))

    def night(spoil=1, **model):
        day, rows = next(nights)
        project.put(rows.assign(units=spoil * rows["units"]), str(day.date()))
        project.config.write_text(yaml.safe_dump(config | {"model": MODEL | model}))
        return project.run(), load(project.registry), str(day.date())

    config = {"data": {"source": "data", "target": "units"}, "registry": "models"}
    project.put(PAST)
    result, served, day = night()
    assert (result.status, served.summary_["origin"]) == ("promoted", day)
    assert "Loss by step" in Page((tmp_path / result.report).read_text()).pictures
    assert project.run().status == "unchanged"

    result, moved, day = night(past_columns="promoted")
    assert result.status == "held"
    assert "above the current version's" in result.version.verdict.reasons[0]
    assert Registry.at(project.registry).version(result.current).start == "updated"
    ahead = LATER[LATER["day"] == pd.Timestamp(day) + pd.Timedelta(days=1)]
    expected = served.update(*inputs_and_target(LATER[LATER["day"] == day])).predict(ahead)
    assert_allclose(moved.predict(ahead), expected)

    result, served, spoiled = night(spoil=0)
    assert (result.status, served.summary_["origin"]) == ("held", day)
    assert spoiled in result.version.verdict.reasons[0]
    result, served, day = night()
    assert (result.status, served.summary_["origin"]) == ("promoted", day)
    assert served.summary_["rows"] == len(PAST) + 3 * 12


def test_a_planner_goes_from_receipts_to_orders(tmp_path, monkeypatch, itl):
    def table(line):
        return pd.read_csv(io.StringIO(itl(line)[0]), dtype={"item": str})

    monkeypatch.chdir(tmp_path)
    rows = sales([0.5, 1, 2, 4, 8, 16]).assign(item=lambda it: it["item"].str.replace("i", "0"))
    lines = rows.loc[rows.index.repeat(rows["units"].astype(int))].assign(units=1, out="no")
    lines.assign(day=lines["day"] + pd.to_timedelta(9 + lines.index % 7, "h")).to_csv(
        "till.csv", index=False
    )
    (tmp_path / "quick.yaml").write_text(yaml.safe_dump({"model": QUICK}))
    flags = FLAGS.replace("shop", "item") + " --holidays FR --censored out"
    assert "frequency" in itl(f"fit till.csv {flags} --out m", fails=True)[1]
    itl(f"fit till.csv {flags} --frequency D --missing-periods zero --out m")
    (tmp_path / "plan.csv").write_text(
        "Item;Lead time;Service level;note\n005;3;0,9;=1+1\n001;7;0,98;b\n"
    )
    model, orders = load("m"), table("forecast m --plan plan.csv")
    expected = model.predict_lead_time(
        {"item": ["005", "001"], "lead_time": [3, 7], "service_level": [0.9, 0.98]}
    )
    pd.testing.assert_frame_equal(
        orders.drop(columns="note").set_axis(list(expected), axis=1), expected, check_dtype=False
    )
    assert_allclose(orders["mean"], [48, 7], rtol=0.2)
    assert orders["note"][0] == "'=1+1"

    ahead = model.future().assign(week=lambda it: it["day"].dt.day // 4)
    ahead.to_csv("ahead.csv", index=False)
    totals = table("forecast m ahead.csv --total-by week --mean")
    assert_allclose(totals[["q0.5", "mean"]], model.predict_total(ahead, "week", [0.5, "mean"]))
    assert_allclose(table("forecast m --mean")["mean"], model.predict_mean(ahead))
    assert_allclose(
        table("explain m ahead.csv --level mean").iloc[:, 2:], model.explain(ahead, "mean")
    )
    assert "not for a forecaster" in itl("rates m ahead.csv", fails=True)[1]


def test_every_night_has_forecasts_totals_and_orders(tmp_path):
    project, nights = Project(tmp_path), iter(LATER.groupby("day"))
    LATER.drop(columns="units").assign(area=LATER["shop"] % 2).to_csv(
        tmp_path / "future.csv", index=False
    )
    plan = pd.DataFrame({"shop": [0, 1, 2], "lead_time": [2, 5, 9], "service_level": 0.9})
    plan.to_csv(tmp_path / "plan.csv", index=False)
    score = {
        "source": "future.csv",
        "out": "rows",
        "total_by": "area",
        "totals": "totals",
        "plan": "plan.csv",
        "orders": "orders",
    }
    config = {"data": {"source": "data", "target": "units"}, "registry": "models", "score": score}
    project.put(PAST)
    for count, (spoil, model, status) in enumerate(
        [(1, {}, "promoted"), (1, {"past_columns": "promoted"}, "held"), (0, {}, "held")], 1
    ):
        day, rows = next(nights)
        project.put(rows.assign(units=spoil * rows["units"]), str(day.date()))
        project.config.write_text(yaml.safe_dump(config | {"model": MODEL | model}))
        assert project.run().status == status
        files = [sorted((tmp_path / name).iterdir()) for name in ("rows", "totals", "orders")]
        assert [len(each) for each in files] == [count] * 3
        found, totals, orders = (pd.read_parquet(each[-1]) for each in files)
        served = load(project.registry)
        assert sorted(set(pd.to_datetime(found["day"]))) == sorted(set(served.future()["day"]))
        assert totals["mean"].sum() == pytest.approx(found["mean"].sum())
        assert_allclose(
            orders["quantity"][:2], served.predict_lead_time(plan[:2], LATER)["quantity"]
        )
        assert orders["quantity"].isna().tolist() == [False, False, True]


def test_a_night_needs_no_file_if_nothing_is_known_in_advance(tmp_path):
    project = Project(tmp_path)
    project.put(PAST.drop(columns="promoted"))
    config = {"data": {"source": "data", "target": "units"}, "registry": "models", "model": MODEL}
    project.config.write_text(yaml.safe_dump(config | {"score": {"out": "next.csv"}}))
    assert len(pd.read_csv(project.run().predictions)) == 12 * 7
