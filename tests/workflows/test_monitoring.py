"""The score section's outputs, and the monitor that joins them to actuals."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import mean_pinball_loss

from itl_dist import load
from itl_dist._util.errors import InputError
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.storage.registry.resolve import load_current
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.monitoring.run import monitor, recalibrate
from itl_dist.workflows.score import evaluate
from tests.fixtures.project import Listener, Project, daily, sales

AHEAD = daily(60, 21, stores=30)
LAST_WEEK = AHEAD["day"] >= "2024-03-15"
SECTIONS = {
    "model": {"time_column": "day"},
    "score": {"source": "ahead.csv", "out": "predictions", "keep": "price"},
    "monitor": {"keys": ["day", "store"], "actuals": "actuals.csv", "segments": "store"},
}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("scored"))
    project.configure(**SECTIONS)
    project.put(daily(0, 60, stores=30))
    ahead = AHEAD.drop(columns="units")
    ahead.to_csv(project.folder / "ahead.csv", index=False, date_format="%d/%m/%Y")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("itl_dist.workflows.retrain.stages.Run.report", lambda *arguments: None)
        assert project.run().status == "promoted"
    return project.folder


@pytest.fixture
def scored(project, first_run):
    shutil.copytree(first_run, project.folder, dirs_exist_ok=True)
    return project


def findings(project, actuals, report=None, **keys):
    project.configure(**SECTIONS | {"monitor": SECTIONS["monitor"] | keys})
    actuals.to_csv(project.folder / "actuals.csv", index=False)
    return monitor(Config.read(project.config), Listener(), report).findings


def shifted(rows, by=3.0):
    return AHEAD.assign(units=AHEAD["units"] + by * rows)


def test_a_held_run_scores_with_the_version_that_is_current(scored):
    scored.put(daily(60, stores=30).assign(units=0.0), "night1")
    before = pd.Timestamp.now("UTC")
    result = scored.run()
    written = pd.read_parquet(result.predictions)
    assert (result.status, set(written["model_version"])) == ("held", {1})
    assert before < written["scored_at"].min() <= pd.Timestamp.now("UTC")
    np.testing.assert_allclose(written["q0.9"], load(scored.registry).predict(AHEAD, levels=0.9))
    assert len(list((scored.folder / "predictions").iterdir())) == 2


def test_a_failed_scoring_leaves_no_output_and_says_how_the_run_ended(scored):
    AHEAD.drop(columns="price").to_csv(scored.folder / "ahead.csv", index=False)
    with pytest.raises(InputError, match=r"Version 2 was promoted.*'price'"):
        scored.run(force=True)
    assert len(list((scored.folder / "predictions").iterdir())) == 1


def test_predictions_are_never_written_among_the_training_rows(scored):
    scored.configure(**SECTIONS | {"score": {"source": "ahead.csv", "out": "data"}})
    with pytest.raises(InputError, match="inside the input"):
        scored.run()


def test_scores_equal_those_of_the_models_own_answers(scored):
    found = findings(scored, AHEAD.sample(frac=1, random_state=0))
    week = AHEAD[LAST_WEEK]
    low, high = load(scored.registry).predict(week, levels=[0.05, 0.95]).T
    window, k = found["window"], found["levels"].index(0.95)
    assert (found["status"], found["matched"], len(found["periods"])) == ("healthy", 630, 21)
    assert window["coverage"][k] == pytest.approx((week["units"] <= high).mean())
    assert window["loss_by_level"][k] == pytest.approx(
        mean_pinball_loss(week["units"], high, alpha=0.95)
    )
    inside = week["units"].between(low, high).groupby(week["store"]).mean()
    by_store = {part["segment"]: part["interval_coverage"] for part in found["segments"]["store"]}
    assert by_store == pytest.approx(inside.to_dict())
    json.dumps(found, allow_nan=False)


def test_a_shift_alarms_and_one_holiday_does_not(scored):
    assert "90% interval covers" in findings(scored, shifted(LAST_WEEK))["alarms"][0]
    assert findings(scored, shifted(AHEAD["day"] == "2024-03-18", -25))["status"] == "healthy"


def test_late_actuals_wait_and_the_latest_revision_counts(scored):
    assert findings(scored, AHEAD[:60])["status"] == "waiting"
    assert findings(scored, daily(0))["waiting"] == 630
    wrong, right = shifted(LAST_WEEK, 50)[LAST_WEEK].assign(seen=1), AHEAD.assign(seen=2)
    assert findings(scored, pd.concat([wrong, right]))["status"] == "healthy"
    assert findings(scored, pd.concat([right, wrong]))["status"] == "decayed"
    found = findings(scored, pd.concat([right, wrong]), revised="seen")
    assert (found["status"], found["revised"]) == ("healthy", 210)


def test_a_version_is_not_scored_on_days_that_it_has_learned(scored):
    scored.put(AHEAD[:300], "later")
    assert scored.run().status == "promoted"
    versions = [period["versions"] for period in findings(scored, AHEAD)["periods"]]
    assert versions == [[1]] * 10 + [[2]] * 11


def test_keys_that_do_not_tell_rows_apart_are_refused(scored):
    with pytest.raises(InputError, match="must tell the rows apart"):
        findings(scored, AHEAD, keys="day")


def test_recalibration_restores_coverage_as_a_new_version(scored):
    actuals = shifted(LAST_WEEK)
    findings(scored, actuals[["day", "store", "units"]])
    result = recalibrate(Config.read(scored.config), Listener())
    assert (result.status, result.version.parent) == ("promoted", 1)
    later = daily(81, 20, stores=30)
    low, high = load(scored.registry).predict(later, levels=[0.05, 0.95]).T
    assert (later["units"] + 3).between(low, high).mean() == pytest.approx(0.9, abs=0.07)
    assert scored.run(force=True).version.start == "cold"


def test_the_page_shows_a_segments_name_as_text(scored):
    file = next((scored.folder / "predictions").iterdir())
    pd.read_parquet(file).assign(area="<b>north</b>").to_parquet(file)
    findings(scored, AHEAD, str(page := scored.folder / "page.html"), segments="area")
    assert "&lt;b&gt;north" in page.read_text()
    assert "No decay" in page.read_text()


@pytest.mark.parametrize("task", ["expectile", "cost", "svr"])
def test_other_families_are_monitored_by_an_id_with_no_time_column(project, task):
    def rows(count, seed):
        frame = sales(count, seed)
        return (
            frame.assign(units=np.where(frame["units"] > 16, "y", "n")) if task == "cost" else frame
        )

    project.configure(
        model={"task": task},
        score={"source": "ahead.csv", "out": "out.csv"},
        monitor={"keys": "id", "actuals": "actuals.parquet"},
    )
    project.put(rows(600, 0))
    ahead = rows(200, 1).assign(id=2**40 + np.arange(200))
    ahead.drop(columns="units").to_csv(project.folder / "ahead.csv", index=False)
    ahead[["id", "units"]].to_parquet(project.folder / "actuals.parquet")
    project.run()
    found = monitor(Config.read(project.config), Listener()).findings
    source = TableSource(pa.Table.from_pandas(ahead))
    expected = evaluate(load_current(project.registry), source, ThreadExecutor(1), Listener())
    assert found["window"]["loss_by_level"] == pytest.approx(expected["loss_by_level"])
