"""Spoiled nights hold a run and stay out of later ones. Real changes get through."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.retrain.data_checks import batches
from itl_dist.workflows.retrain.data_checks.screen import screen
from itl_dist.workflows.retrain.data_checks.wording import describe
from itl_dist.workflows.retrain.gate import judge
from itl_dist.workflows.train import plan
from tests.fixtures.project import Project, daily, sales

DAYS, NIGHT = 60, "2024-03-01"
SPOILED = {
    "'units' is 0": lambda rows: rows.assign(units=0.0),
    "times its usual size": lambda rows: rows.assign(units=rows["units"] * 2.2),
    "'units' is negative": lambda rows: rows.assign(units=-rows["units"]),
    "'units' no longer follows": lambda rows: rows.assign(
        units=np.random.default_rng(0).permutation(rows["units"])
    ),
    "'units' is missing": lambda rows: rows.assign(units=np.nan),
    "repeat another": lambda rows: pd.concat([rows, rows]),
    "'price' has the same value": lambda rows: rows.assign(price=1.0),
    "'price' is missing": lambda rows: rows.assign(price=np.nan),
    "'price' is 1,": lambda rows: rows.assign(price=rows["price"] * 1500),
    "'price' is 0.0": lambda rows: rows.assign(price=rows["price"] / 100),
    "'price' lies around": lambda rows: rows.assign(price=rows["price"] + 30),
    "'store' has new values": lambda rows: rows.assign(store="no. " + rows["store"]),
}
SPOILED_DAYS = SPOILED | {
    "has 10 rows": lambda rows: rows[::2],
    "'day' lies 366 days away": lambda rows: rows.assign(day=rows["day"] + pd.Timedelta(days=365)),
    "'day' is missing": lambda rows: rows.assign(day=rows["day"].shift(len(rows))),
}


@pytest.fixture(scope="module")
def first_runs(tmp_path_factory):
    """A project with a time column and one without, each after its first run."""
    folder = tmp_path_factory.mktemp("first")
    for name, rows, model in (
        ("timed", daily(0, DAYS), {"time_column": "day"}),
        ("plain", sales(3000), {}),
    ):
        project = Project(folder / name)
        project.configure(model=model)
        project.put(rows)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("itl_dist.workflows.retrain.stages.Run.report", lambda *arguments: None)
            assert project.run().status == "promoted"
    return folder


@pytest.fixture
def timed(project, first_runs):
    shutil.copytree(first_runs / "timed", project.folder, dirs_exist_ok=True)
    return project


@pytest.fixture
def plain(project, first_runs):
    shutil.copytree(first_runs / "plain", project.folder, dirs_exist_ok=True)
    return project


def screened(project, earlier=None):
    """The data checks alone, after the registry's run or after an ``earlier`` screening."""
    config, registry = Config.read(project.config), Registry.at(project.registry)
    stored = (earlier.ledger, earlier.keys) if earlier else registry.ledger(registry.index())
    with config.open_training_rows(Monitor()) as source:
        job = plan(config, source, ThreadExecutor(1), Monitor())
        return screen(job, config.gate, None, stored)


@pytest.mark.parametrize("words", SPOILED_DAYS)
def test_a_spoiled_day_is_found_once_and_stays_out(timed, words):
    timed.put(bad := SPOILED_DAYS[words](daily(DAYS)), "night1")
    first = screened(timed)
    (fault,) = first.outcome.faults
    assert words in describe(fault)
    assert fault.batch == NIGHT or fault.column == "day"
    timed.put(daily(DAYS + 1), "night2")
    second = screened(timed, first)
    assert (second.outcome.faults, second.outcome.left_out) == ([], [fault])
    assert second.left_out.count() == len(bad)


@pytest.mark.parametrize("words", SPOILED)
def test_with_no_time_column_the_spoiled_rows_stay_out_wherever_they_move(plain, words):
    plain.put(bad := SPOILED[words](sales(200, seed=1)), "night1")
    first = screened(plain)
    assert words in describe(*first.outcome.faults)
    (plain.data / "night1.parquet").rename(plain.data / "a.parquet")
    plain.put(sales(200, seed=2), "night2")
    second = screened(plain, first)
    assert second.outcome.faults == []
    assert np.flatnonzero(second.left_out.reader(0, 3200 + len(bad))()).tolist() == [
        *range(len(bad))
    ]


def test_a_large_source_is_followed_by_a_sample_of_its_keys(plain, monkeypatch):
    monkeypatch.setattr(batches, "MAX_KEYS", 400)
    plain.put(sales(500, seed=1).assign(units=0.0), "night1")
    found = screened(plain)
    assert len(found.keys) < 500 * batches.KEY_RECORD.itemsize
    assert found.left_out.reader(3040, 3500)().all()
    assert not found.left_out.reader(0, 3000)().any()


def test_a_day_of_zeros_holds_one_run_and_is_never_learned(timed):
    first = Registry.at(timed.registry).version(1)
    assert first.scores["future"]["rows"] == 6 * 20, "a trial fit forecast the last tenth"
    timed.put(daily(DAYS).assign(units=0.0), "night1")
    held = timed.run()
    assert (held.status, held.current, held.version.rows) == ("held", 1, first.rows)
    assert held.version.verdict.reasons == [f"on {NIGHT}, column 'units' is 0 in every row"]
    timed.put(daily(DAYS + 1), "night2")
    later = timed.run()
    assert later.status == "promoted"
    assert later.version.rows + later.version.scores["rows"] == (DAYS + 1) * 20
    assert NIGHT in later.version.verdict.notes[0]
    timed.put(daily(DAYS), "night1")
    assert timed.run().version.data_checks.left_out == [], "the corrected day is back"


def test_dates_ahead_do_not_move_the_window(timed):
    timed.configure(model={"time_column": "day"}, retrain={"window": 50})
    timed.put(daily(DAYS + 365), "night1")
    version = timed.run().version
    assert version.rows + version.scores["rows"] == 50 * 20


def test_a_corrected_day_returns_with_a_new_export_of_the_whole_history(timed):
    timed.put(daily(DAYS).assign(units=0.0), "night1")
    held = screened(timed)
    timed.put(daily(0, DAYS).round({"units": 1}))
    timed.put(daily(DAYS), "night1")
    assert screened(timed, held).left_out is None


def test_a_person_accepts_a_holiday(timed):
    timed.put(daily(DAYS).eval("units = units / 10"), "night1")
    held = screened(timed)
    assert held.outcome.faults
    timed.config.write_text(timed.config.read_text() + f"gate: {{accept: [2024-02-28..{NIGHT}]}}")
    assert screened(timed, held).left_out is None


@pytest.mark.parametrize(("factor", "held"), [(2, 6), (100, 9)])
def test_a_lasting_level_is_accepted_but_other_units_are_not(timed, factor, held):
    found, faulty = None, []
    for night in range(9):
        timed.put(daily(DAYS + night).eval(f"units = units * {factor}"), f"night{night}")
        found = screened(timed, found)
        faulty.append(found.left_out is not None)
    assert faulty == [True] * held + [False] * (9 - held)


def test_a_long_outage_does_not_make_the_next_sound_day_late(timed):
    timed.put(daily(DAYS, 20).assign(units=0.0), "night1")
    outage = screened(timed)
    timed.put(daily(DAYS + 20), "night2")
    assert screened(timed, outage).outcome.faults == []


def test_part_of_a_day_is_no_loss_of_rows(project):
    def hourly(first_day, days):
        rows = daily(first_day, days)
        return rows.assign(day=rows["day"] + pd.to_timedelta(rows.index % 20, "h"))

    project.configure(model={"time_column": "day"})
    project.put(hourly(0, 40))
    project.run()
    project.put(hourly(40, 2)[:23], "night1")
    assert screened(project).outcome.faults == []


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(SPOILED["times its usual size"], "2.2 times"), (lambda rows: rows[::2], "where it had")],
)
def test_a_spoiled_history_holds_until_a_person_promotes_it(timed, spoil, words):
    timed.put(spoil(daily(0, DAYS)))
    assert words in timed.run().version.verdict.reasons[0]
    assert timed.run(force=True).version.data_checks.faults
    Registry.at(timed.registry).promote(3)
    assert timed.run(force=True).version.data_checks.faults == []


@pytest.mark.parametrize(
    ("kind", "night"),
    [("timed", lambda k: daily(DAYS + k)), ("plain", lambda k: sales(200, seed=1 + k))],
)
def test_a_registry_with_no_ledger_gains_one_and_checks_from_then_on(request, kind, night):
    project = request.getfixturevalue(kind)
    record = project.registry / "versions/1/version.json"
    values = json.loads(record.read_text())
    del values["data_checks"]
    record.write_text(json.dumps(values))
    for file in record.parent.glob("ledger.*"):
        file.unlink()
    project.put(night(0), "night1")
    first = project.run()
    assert (first.status, first.version.parent, first.version.start) == ("promoted", 1, "warm")
    project.put(night(1).eval("units = -units"), "night2")
    assert "'units' is negative" in project.run().version.verdict.reasons[0]


def test_the_checks_can_be_turned_off(plain):
    plain.configure(gate={"check_data": False})
    plain.put(sales(200, seed=1).assign(price=np.nan), "night1")
    assert plain.run().version.data_checks.faults == []


@pytest.mark.parametrize("name", ["Christmas", "2026-12-26..2026-12-24", "2026-13-01"])
def test_a_batch_that_cannot_be_accepted_is_refused(name):
    with pytest.raises(InputError, match=r"gate\.accept"):
        Config.read(None, gate={"accept": name})


def test_a_forecast_is_judged_on_the_future_and_not_on_the_past():
    def part(miss, skill=0.5):
        candidate = {"coverage_error": miss, "skill": skill}
        return {
            "rows": 9999,
            "effective_rows": 9999,
            "skill_error": 0,
            "periods": 14,
            "candidate": candidate,
        }

    def reasons(past, recent, future):
        scores = past | {"new": {"rows": 0}, "recent": recent, "future": future}
        return "".join(judge(Gate(), {"stop": "converged", "objective": []}, scores, None, True))

    assert reasons(part(0.26), part(0.02), part(0.2)) == ""
    assert "0.400 on the 14 periods after a trial fit" in reasons(part(0), part(0), part(0.4))
    assert "off by 0.200" in reasons(part(0), part(0.2), part(0.2))
    assert "worse than a constant on the 14" in reasons(part(0), part(0), part(0, -0.3))
