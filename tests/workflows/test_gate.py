"""Whole runs of the stages: what is promoted, what is held, and what stays served."""

import numpy as np
import pandas as pd
import pytest

from itl_dist._util.errors import InputError, ItlError
from itl_dist.storage.registry.resolve import load_current
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.retrain.compare import Mean
from itl_dist.workflows.retrain.gate import judge
from tests.fixtures.project import sales


def scrambled(frame):
    return frame.assign(units=np.random.default_rng(0).permutation(frame["units"]))


@pytest.fixture
def served(project):
    """The predictions of a first version."""
    project.put(sales(3000))
    assert project.run().status == "promoted"
    return project.served()


def test_a_run_is_skipped_until_data_or_config_change(project, served):
    assert project.run().status == "unchanged"
    project.configure(schedule={"interval": 60}, cluster={"workers": 3})
    assert project.run().status == "unchanged"
    assert project.run(force=True).number == 2
    project.configure(model={"n_anchors": 9})
    assert project.run().number == 3
    assert project.log.heard("n_anchors has changed")


def test_more_rows_are_a_warm_start_and_rollback_is_exact(project, served):
    project.put(sales(300, seed=1), "second")
    outcome = project.run()
    version = outcome.version
    assert (outcome.status, version.start, version.parent) == ("promoted", "warm", 1)
    assert 240 <= version.new_rows <= 300
    assert version.rows + version.scores["rows"] == 3300
    assert not np.array_equal(project.served(), served)
    Registry.at(project.registry).rollback()
    np.testing.assert_array_equal(project.served(), served)
    assert project.run().status == "unchanged", "the next run must not undo the rollback"


def test_scrambled_targets_are_held_although_they_beat_the_current_version(project, served):
    project.put(scrambled(sales(3000)))
    outcome = project.run()
    assert outcome.version.scores["loss_change"] < 0
    assert (outcome.status, outcome.version.start) == ("held", "cold")
    assert "collapsed" in outcome.version.verdict.reasons[0]
    np.testing.assert_array_equal(project.served(), served)
    again = project.run()
    assert (again.status, again.number, again.current) == ("unchanged", 2, 1)


def test_one_scrambled_file_among_sound_ones_is_held(project, served):
    project.put(scrambled(sales(700, seed=1)), "second")
    outcome = project.run()
    assert outcome.status == "held"
    assert "new rows" in outcome.version.verdict.reasons[-1]


def test_a_broken_file_stops_the_run(project, served):
    (project.data / "second.parquet").write_bytes(b"PAR1 and then the upload stopped")
    with pytest.raises(ItlError, match=r"second\.parquet"):
        project.run()
    np.testing.assert_array_equal(project.served(), served)
    assert list(Registry.at(project.registry).index().versions) == [1]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ({"regularization": 1.0}, "above the current version's"),
        ({"max_iter": 2}, "still improving"),
        ({"smoothing": 1.0}, "coverage is off"),
    ],
)
def test_a_bad_candidate_is_held_with_its_reason(project, served, model, reason):
    project.configure(model=model, retrain={"warm_start": False})
    outcome = project.run()
    assert outcome.status == "held"
    assert any(reason in it for it in Registry.at(project.registry).version(2).verdict.reasons)
    np.testing.assert_array_equal(project.served(), served)


def test_an_unsound_first_version_is_held(project):
    project.put(sales(1000))
    project.configure(model={"max_iter": 1})
    assert project.run().current is None
    with pytest.raises(ItlError, match="no current version"):
        project.served()


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda it: it.drop(columns="price"), "'price' is gone"),
        (lambda it: it.assign(store=1), "'store' was a category and is now a number"),
    ],
)
def test_a_changed_schema_stops_the_run_unless_forced(project, served, change, fault):
    project.put(change(sales(3000)))
    with pytest.raises(InputError, match=fault):
        project.run()
    assert "cannot be compared" in project.run(force=True).version.verdict.reasons[-1]
    np.testing.assert_array_equal(project.served(), served)


def test_a_new_column_keeps_the_gates_rows(project, served):
    first = Registry.at(project.registry).version(1)
    project.put(sales(3000).assign(rain=np.arange(3000) % 7))
    outcome = project.run(force=True)
    assert project.log.heard("new input columns: rain")
    assert outcome.version.scores["current"] == first.scores["candidate"]


def test_a_new_column_is_no_input_until_a_person_says_so(project, served):
    project.put(sales(3100).eval("refund = units / 10"))
    assert project.run().status == "promoted"
    assert project.log.heard("left out until a run with --force: refund")
    np.testing.assert_allclose(project.served(), served, atol=0.3)


def test_a_registry_holds_no_identifier_and_new_ones_force_no_cold_fit(project):
    for name, rows in (("first", 3000), ("second", 300)):
        emails = [f"{name}{k}@corp.example" for k in range(rows)]
        project.put(sales(rows, seed=rows).assign(email=emails), name)
        outcome = project.run()
    assert (outcome.status, outcome.version.start) == ("promoted", "warm")
    assert not project.log.heard("never saw")
    assert len(load_current(project.registry).encoder.column("email").categories) == 0
    for path in project.registry.glob("versions/*/*"):
        assert path.is_dir() or b"@corp" not in path.read_bytes()


def test_drift_names_the_column_that_moved(project, served):
    project.put(sales(2000, seed=1).query("price > 3"), "second")
    drift = project.run().version.drift
    assert drift["price"] == pytest.approx(0.7, abs=0.05)
    assert drift["store"] < 0.1
    assert project.log.heard("drift since version 1: price")


def test_a_window_follows_a_change_of_regime(project):
    project.configure(model={"time_column": "day"}, retrain={"window": 100, "keep_versions": 1})
    project.put(sales(2000))
    project.run()
    for k in (1, 2):
        later = sales(2000, seed=k, first_day=100 * k)
        project.put(later.assign(units=later["units"] + 30 * k), f"later{k}")
        outcome = project.run()
        assert outcome.status == "promoted"
        assert outcome.version.rows + outcome.version.scores["rows"] == 2000
    assert list(Registry.at(project.registry).index().versions) == [2, 3]


def test_tiny_data_gets_a_first_version_but_no_unchecked_second(project):
    project.put(sales(25))
    first = project.run()
    assert first.status == "promoted"
    assert "not checked" in first.version.verdict.notes[0]
    project.put(sales(2, seed=1), "second")
    assert "too few to compare" in project.run().version.verdict.reasons[0]


@pytest.mark.parametrize("task", ["expectile", "cost", "svr", "level-set"])
def test_every_family_is_retrained_and_judged(project, task):
    def rows(count, seed):
        frame = sales(count, seed)
        return frame.assign(units=frame["units"] > 16) if task == "cost" else frame

    sizes = {
        "kernel": "laplace",
        "n_centers": 48,
        "validation_fraction": 0.3,
        "regularization": None,
    }
    project.configure(model={"task": task} | (sizes if task == "level-set" else {}))
    project.put(rows(1500, 0))
    assert project.run().status == "promoted"
    project.put(rows(100, 1), "second")
    outcome = project.run()
    assert (outcome.status, outcome.version.start) == ("promoted", "warm")
    if task != "level-set":
        project.put(scrambled(rows(1500, 0)))
        assert project.run().status == "held"


def test_a_failed_solver_is_held_and_one_that_had_levelled_off_is_not():
    def reasons(stop, values):
        return judge(Gate(), {"stop": stop, "objective": values}, {"rows": 0}, None, False)

    assert reasons("line_search_failed", [1.0]) == ["the solver failed: line_search_failed"]
    assert "time_budget" in reasons("time_budget", [2.0, 1.0])[0]
    assert reasons("time_budget", [2.0, 1.0003, 1.0002, 1.0001, 1.0]) == []


def test_the_standard_error_is_that_of_a_mean():
    values = pd.Series(np.random.default_rng(0).normal(size=500))
    mean = Mean.of(values[:200], np.full(200, 3.0)) + Mean.of(values[200:], np.full(300, 3.0))
    assert (mean.value, mean.error, mean.rows) == pytest.approx(
        (values.mean(), values.sem(ddof=0), 500)
    )


def test_the_gate_keeps_a_subjects_rows_together(project):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "effect"])
    visits = people.loc[people.index.repeat(8)].assign(hour=rng.random(2400))
    units = visits.pop("effect") + rng.normal(0, 0.2, 2400)
    project.put(visits.assign(units=units))
    version = project.run().version
    assert (version.gate_rule.columns, version.gate_rule.count_copies) == (["a", "b"], False)
    assert version.scores["rows"] % 8 == 0
