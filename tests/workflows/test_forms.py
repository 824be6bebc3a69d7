"""Censored targets, many classes, several targets and the LASSO, by command and through a night."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from itl_dist import load
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.monitoring.run import monitor, recalibrate
from tests.fixtures.forms import CLASSES, TARGETS, classes, durations, targets
from tests.fixtures.project import Listener, Project

pytestmark = pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")


def rows_of(form, count, seed):
    if form == "classes":
        X, y, _ = classes(count, seed)
        return X.assign(y=y)
    if form == "censored":
        X, y, _, _ = durations(count, seed)
        return X.assign(y=y)
    X, Y = targets(count, seed)
    return X.assign(y=Y["heat"]) if form == "lasso" else X.join(Y)


FORMS = {
    "classes": ("y", {"task": "cost"}, "Answers by class"),
    "censored": ("y", {"censored_column": "open"}, "Survival curves"),
    "several": (TARGETS, {}, "band of their sum"),
    "lasso": ("y", {"task": "lasso"}, "The path of the coefficients"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_night_gates_reports_scores_and_is_monitored(form, tmp_path):
    (target, settings, picture), project = FORMS[form], Project(tmp_path)
    column = "cool" if form == "several" else "y"
    project.configure(
        data={"target": target},
        model=settings | {"validation_fraction": 0.2},
        score={"source": "ahead.csv", "out": "predictions", "keep": ["x", "z", "shop"]},
        monitor={"keys": "id", "actuals": "actuals.csv", "report": "monitor.html"},
        gate={"check_data": False},
    )
    project.put(rows_of(form, 3000, 0))
    ahead = rows_of(form, 1500, 1).assign(id=np.arange(1500))
    ahead[["id", "x", "z", "shop"]].to_csv(tmp_path / "ahead.csv", index=False)
    first = project.run()
    assert first.status == "promoted"
    page = (project.registry / "versions/1/report.html").read_text()
    assert picture in page
    assert ("beyond the longest follow-up" in page) == (form == "censored")
    if form == "several":
        assert f"On {first.version.scores['candidate']['rows']} rows that have every" in page

    def watched(actuals):
        actuals.to_csv(tmp_path / "actuals.csv", index=False)
        return monitor(Config.read(project.config), Listener()).findings

    usual = watched(ahead)
    assert (usual["status"], usual["matched"]) == ("healthy", 1500)
    assert usual["window"]["loss"] == pytest.approx(
        first.version.scores.get("targets", {"heat": first.version.scores})["heat"]["candidate"][
            "loss"
        ],
        rel=0.25,
    )
    if form in ("censored", "several"):
        moved = watched(
            ahead.assign(**{column: ahead[column] * (3 if form == "censored" else 1.04)})
        )
        assert moved["status"] == "decayed"
        assert len(moved["alarms"]) == 1
        assert (
            recalibrate(Config.read(project.config), Listener()).version.scores["loss_change"]
            < -0.05
        )

    # Many more rows, in which one target no longer follows the inputs.
    spoiled = rows_of(form, 6000, 2)
    labels = [column, "open"] if form == "censored" else [column]
    spoiled[labels] = spoiled[labels].sample(frac=1, random_state=0).reset_index(drop=True)
    project.put(spoiled, "second")
    assert project.run().status == "held"


def written(itl, command):
    return pd.read_csv(io.StringIO(itl(command)[0]))


@pytest.fixture
def fitted(itl, tmp_path, monkeypatch):
    """Fits a form by command in a new folder, and gives the rows and the estimator."""
    monkeypatch.chdir(tmp_path)

    def fit(form, flags):
        (rows := rows_of(form, 500, 0)).to_csv("rows.csv", index=False, sep=";", decimal=",")
        (tmp_path / "c.yaml").write_text(
            "model: {kernel: linear}" if form != "lasso" else "model: {}"
        )
        itl(f"fit rows.csv --config c.yaml --out m {flags}")
        rows[:5].to_csv("five.csv", index=False)
        return rows, load("m")

    return fit


def test_commands_for_many_classes(itl, fitted):
    rows, model = fitted("classes", "--task cost --target y")
    costs = pd.DataFrame(np.random.default_rng(0).random((4, 4)), CLASSES, CLASSES)
    costs.iloc[::-1, [2, 0, 1, 3]].to_csv("costs.csv", index_label="true")
    found = written(itl, "predict m rows.csv --probability --set 0.8 --cost-matrix costs.csv")
    assert_allclose(found[[f"probability_{it}" for it in CLASSES]], model.predict_proba(rows))
    assert (found[[f"in_set_{it}" for it in CLASSES]] == model.predict_set(rows, 0.8)).all(
        axis=None
    )
    assert (found["cheapest"] == model.predict(rows, cost_matrix=costs)).all()
    assert "precision" in itl("evaluate m rows.csv")[0]
    parts = written(itl, "explain m five.csv --level probability_dog")
    assert_allclose(parts.sum(axis=1), model.predict_proba(rows[:5])[:, 2])
    costs[:3].to_csv("costs.csv", index_label="true")
    assert "each class once" in itl("predict m rows.csv --cost-matrix costs.csv", fails=True)[1]


def test_commands_for_a_censored_target(itl, fitted):
    rows, model = fitted("censored", "--target y --censored OPEN")
    rows.drop(columns=["open", "y"]).to_csv("new.csv", index=False)
    out, log = itl("predict m new.csv --levels 0.999")
    assert_allclose(pd.read_csv(io.StringIO(out))["q0.999"], model.predict(rows, 0.999))
    assert "beyond the longest follow-up" in log
    scores = json.loads(itl("evaluate m rows.csv --json")[0])
    assert scores["censored_share"] == pytest.approx(rows["open"].mean())
    itl("calibrate m rows.csv --out m")


def test_commands_for_several_targets(itl, fitted):
    rows, model = fitted("several", "--target heat --target cool --target faults")
    found = written(itl, "predict m rows.csv --levels 0.1,0.9 --samples 2")
    assert_allclose(found[["cool_q0.1", "cool_q0.9"]], model.predict(rows, [0.1, 0.9])[:, 1])
    assert list(found)[6:9] == [f"{name}_sample1" for name in TARGETS]
    every = json.loads(itl("evaluate m rows.csv --json")[0])
    one = json.loads(itl("evaluate m rows.csv --json --target cool")[0])
    assert every["targets"]["cool"]["loss"] == one["loss"]
    assert "heat_base" in written(itl, "explain m five.csv")
    for command in ("rates m rows.csv", "importance m rows.csv"):
        assert written(itl, command)["target"].unique().tolist() == TARGETS
    itl("calibrate m rows.csv --out m")
    assert load("m").for_target("cool").summary_["calibration_rows"] == 500


def test_commands_for_the_lasso(itl, fitted):
    rows, model = fitted("lasso", "--task lasso --target y")
    found = written(itl, "coefficients m --levels 0.5,0.01").set_index("input")
    assert list(found.index) == ["(intercept)", *model.coefficient_names_]
    assert_allclose(found[1:].T, model.coefficients([0.5, 0.01]))
    assert_allclose(written(itl, "predict m rows.csv").iloc[:, 0], model.predict(rows))
    assert_allclose(written(itl, "explain m five.csv").sum(axis=1), model.predict(rows[:5]))


def test_young_and_open_rows_pass_the_data_checks(tmp_path):
    project = Project(tmp_path)
    project.configure(data={"target": "y"}, model={"censored_column": "open"})
    project.put(rows_of("censored", 3000, 0))
    assert project.run().status == "promoted"
    project.put(rows_of("censored", 400, 1).assign(open=True, y=0.1), "second")
    assert project.run().version.data_checks.faults == []
