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
from tests.fixtures.series import QUICK, cut, inputs_and_target, shops
from tests.reports.test_page import Page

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


@pytest.fixture(autouse=True)
def _few_examples(monkeypatch):
    monkeypatch.setattr("itl_dist.forecasting.fitting.fit.FEWEST_EXAMPLES", 0)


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

    result, moved, day = night(regularization=1e3)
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
