"""A fit that is stopped resumes to the same bits, and never from another fit's checkpoint."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import yaml

import itl_dist
from itl_dist._util.journal import Journal
from itl_dist.data.sources.memory import TableSource, to_table
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.storage import checkpoints
from itl_dist.storage.models import load_model
from itl_dist.training.fit import fit as fit_job
from itl_dist.workflows import train
from itl_dist.workflows.config.file import Config
from tests.fixtures import forms
from tests.fixtures.cluster import Recorder, bits, fit_on, quick_config, sloped_rows, wait_until
from tests.fixtures.processes import is_alive, running_python

ROWS, ONE = sloped_rows(9000), ThreadExecutor(1)

# The command line, with a checkpoint at every iteration, and a long wait at the fourth.
STALLING = """
import pathlib, time
from itl_dist.cli.main import main
from itl_dist.storage import checkpoints

def keep(self, key, value, final=True, keep=checkpoints.Checkpoints.keep):
    keep(self, key, value, final)
    self.flush()
    if len(value.values) == 5:
        pathlib.Path("stalled").touch()
        time.sleep(600)

checkpoints.Checkpoints.keep = keep
main()
"""


def interrupt(folder, step=4, table=ROWS, **model):
    def stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_on(ONE, table, Recorder({step: stop}), str(folder), **model)


def rerun(folder, table=ROWS, **model):
    monitor = Recorder()
    return bits(fit_on(ONE, table, monitor, folder and str(folder), **model)), monitor


def test_a_tuned_fit_resumes_twice_and_cleans_up(tmp_path):
    folder, tuned = tmp_path / "checkpoints", {"validation_fraction": 0.5}
    expected, whole = rerun(None, **tuned)
    for _ in range(2):
        interrupt(folder, whole.steps // 3, **tuned)
    found, monitor = rerun(folder, **tuned, n_jobs=1)
    assert found == expected
    assert monitor.steps == whole.steps - 2 * (whole.steps // 3)
    assert not folder.exists()


@pytest.mark.parametrize("form", ["classes", "censored", "several"])
def test_other_forms_resume_to_the_same_bits(form, tmp_path):
    X, y, *_ = {"classes": forms.classes, "censored": forms.durations, "several": forms.targets}[
        form
    ](600)
    source = TableSource(to_table(X.join(y) if form == "several" else X.assign(y=y)))
    model = {"classes": {"task": "cost"}, "censored": {"censored_column": "open"}}.get(form, {})
    model |= {"effort": "fast", "n_jobs": 1}
    target = forms.TARGETS if form == "several" else "y"
    config = Config.read(None, data={"target": target}, model=model)

    def run(monitor, folder=None):
        found = train.train(config, train.plan(config, source, ONE, monitor), folder)
        return list(map(bits, found.models))

    expected = run(whole := Recorder())
    with pytest.raises(ZeroDivisionError):
        run(Recorder({whole.steps // 2: lambda: 1 / 0}), str(tmp_path))
    assert run(resumed := Recorder(), str(tmp_path)) == expected
    assert resumed.steps == whole.steps - whole.steps // 2


def test_targets_that_begin_alike_keep_their_own_steps():
    class Recalling(Journal):
        def recall(self, key):
            return kept.get(key)

        def keep(self, key, value, final=True):
            kept[key] = value

    # The second target has the first's values, but its last rows have them in another order.
    kept, rows = {}, sloped_rows(100_000)
    y = rows["y"].to_numpy()
    source = TableSource(rows.append_column("other", [[*y[:-2], y[-1], y[-2]]]))
    config = Config.read(None, data={"target": ["y", "other"]}, model=quick_config(n_jobs=1).model)
    job = train.plan(config, source, ONE, Recorder())
    expected, found = (fit_job(replace(job, journal=it)).models for it in (Journal(), Recalling()))
    assert list(map(bits, found)) == list(map(bits, expected))


def test_checkpoints_work_in_s3(s3_url):
    interrupt(f"{s3_url}/checkpoints")
    (found, monitor), (expected, whole) = rerun(f"{s3_url}/checkpoints"), rerun(None)
    assert (found, monitor.steps) == (expected, whole.steps - 4)
    assert not rerun(f"{s3_url}/checkpoints")[1].said("checkpoint")


@pytest.mark.parametrize("change", ["rows", "setting", "seed", "task", "release"])
def test_a_stale_checkpoint_is_never_used(tmp_path, monkeypatch, change):
    interrupt(tmp_path)
    other = {
        "rows": {"table": ROWS.set_column(3, "y", sloped_rows(9000, 1)["y"])},
        "setting": {"crossing_penalty": 1.0},
        "seed": {"random_state": 1},
        "task": {"task": "expectile"},
    }.get(change, {})
    if change == "release":
        monkeypatch.setattr(train, "__version__", "99.0")
    (found, monitor), (expected, whole) = rerun(tmp_path, **other), rerun(None, **other)
    assert monitor.said("Starting afresh")
    assert (found, monitor.steps) == (expected, whole.steps)


@pytest.mark.parametrize("damage", ["zarr.json", "*x/c/0"])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, damage):
    interrupt(tmp_path)
    (file,) = tmp_path.glob(f"*/{damage}")
    file.write_bytes(file.read_bytes()[:-20])
    (found, monitor), (expected, whole) = rerun(tmp_path), rerun(None)
    assert (found, monitor.steps) == (expected, whole.steps)


def test_a_fit_with_no_seed_resumes(tmp_path):
    interrupt(tmp_path, random_state=None)
    seed = checkpoints.Checkpoints(str(tmp_path), min(tmp_path.iterdir()).name[:32], Recorder())
    expected, whole = rerun(None, random_state=seed.recall("seed"))
    found, monitor = rerun(tmp_path, random_state=None)
    assert (found, monitor.steps) == (expected, whole.steps - 4)


def test_a_failed_save_keeps_the_work_and_success_spares_other_files(tmp_path):
    def save(_):
        raise OSError("disk full")

    (tmp_path / "notes.txt").write_text("mine")
    config = quick_config()
    job = train.plan(config, TableSource(ROWS), ONE, Recorder())
    with pytest.raises(OSError, match="disk full"):
        train.train(config, job, str(tmp_path), save=save)
    assert rerun(tmp_path)[1].steps == 0
    assert [it.name for it in tmp_path.iterdir()] == ["notes.txt"]


def test_a_fit_in_a_shared_folder_spares_another_fits_checkpoints(tmp_path):
    other = checkpoints.Checkpoints(str(tmp_path), "0" * 32, Recorder())
    other.keep("seed", 7)
    other.flush()
    config = quick_config()
    job = train.plan(config, TableSource(ROWS), ONE, Recorder())
    train.train(config, job, str(tmp_path), shared=True)
    assert checkpoints.Checkpoints(str(tmp_path), "0" * 32, Recorder()).recall("seed") == 7


def test_a_place_that_cannot_be_written_costs_one_notice(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "PAUSE_SECONDS", 0)
    (tmp_path / "file").touch()
    found, monitor = rerun(tmp_path / "file" / "checkpoints")
    assert found == rerun(None)[0]
    assert sum("cannot write a checkpoint" in line for line in monitor.lines) == 1


@pytest.mark.parametrize("ending", ["kill", "ctrl-c"])
def test_the_same_command_resumes_and_no_process_is_left(tmp_path, ending):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    (tmp_path / "fit.yaml").write_text(yaml.safe_dump({"model": quick_config().model}))
    fit = ["fit", "rows.parquet", "--target", "y", "--out", "model.zarr", "--config", "fit.yaml"]
    paths = [os.path.dirname(itl_dist.__path__[0]), *sys.path]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    with running_python(STALLING, tmp_path / "log", *fit, "--workers", "1", **options) as driver:
        wait_until(lambda: (tmp_path / "stalled").exists() or driver.poll() is not None, 300)
        children = driver.children(recursive=True)
        if ending == "kill":
            driver.kill()
        else:
            os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(120) != 0
        assert children
        wait_until(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in (tmp_path / "log").read_text()
    if ending == "kill":
        command = [sys.executable, "-c", "from itl_dist.cli.main import main; main()", *fit]
        again = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert "Resuming from a checkpoint" in again.stderr
        assert bits(load_model(tmp_path / "model.zarr")) == rerun(None)[0]
        assert not (tmp_path / "model.zarr.checkpoints").exists()
