"""The flows, on a real Prefect server."""

import importlib
import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from itl_dist import load
from itl_dist._util.errors import ClusterError, InputError, StoreError
from itl_dist.cli.main import app
from itl_dist.storage.registry.versions import Registry
from itl_dist.workflows.retrain.stages import Run
from tests.fixtures.forms import TARGETS, targets
from tests.fixtures.processes import running
from tests.fixtures.project import Project, daily, sales

ITL = [sys.executable, "-c", "from itl_dist.cli.main import main; main()"]
PATIENCE = 400
AS_OWNER = {"auth": ("itl", "test"), "timeout": 60, "trust_env": False}


@pytest.fixture
def ask(prefect_server):
    """Point this process at the server, and give a way to list what it holds."""
    import itl_dist.flows  # noqa: F401, I001
    from prefect.settings import temporary_settings

    url = prefect_server["PREFECT_API_URL"]

    def ask(kind, **filters):
        reply = httpx.post(f"{url}/{kind}/filter", json=filters, **AS_OWNER)
        return reply.raise_for_status().json()

    with temporary_settings({"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": "itl:test"}):
        yield ask


def eventually(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def latest_run(ask):
    started = {"start_time": {"is_null_": False}}
    run = ask("flow_runs", flow_runs=started, sort="START_TIME_DESC", limit=1)[0]
    return run, {"flow_runs": {"id": {"any_": [run["id"]]}}}


def itl_run(project, client):
    words = ["run", str(project.config), "--scheduler", client.scheduler.address]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_a_run_shows_its_stages_and_a_held_candidate_shows_as_held(project, client, ask):
    frame = sales(2500)
    project.put(frame)
    first = itl_run(project, client)
    assert (first.exit_code, first.stdout) == (0, "Version 1 was promoted.\n")
    run, its = latest_run(ask)
    assert run["state_name"] == "Promoted"
    stages = {"find data", "check data", "fit", "compare", "promote", "report"}
    eventually(lambda: stages <= {it["name"][:-4] for it in ask("task_runs", **its)})
    assert {it["type"] for it in ask("artifacts", **its)} == {"progress", "table", "markdown"}

    project.put(frame.assign(units=frame["units"].to_numpy()[::-1]))
    assert itl_run(project, client).exit_code == 3
    run, _ = latest_run(ask)
    assert run["state_name"] == "Held"
    assert "collapsed" in run["state"]["message"]
    assert itl_run(project, client).stdout.startswith("Skipped")


def test_decay_gives_exit_code_4_and_an_event(project, ask, prefect_server):
    project.configure(
        model={"time_column": "day"},
        score={"source": "ahead.parquet", "out": "predictions"},
        monitor={"keys": ["day", "store"], "actuals": "ahead.parquet"},
    )
    project.put(daily(0, 40))
    daily(40, 7).eval("units = units + 5").to_parquet(project.folder / "ahead.parquet")
    project.run()
    words = ["monitor", str(project.config), "--json", "--recalibrate"]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    found = json.loads(done.stdout)
    assert (done.exit_code, found["recalibration"]) == (4, {"version": 2, "status": "promoted"})
    assert latest_run(ask)[0]["state_name"] == "Decayed"

    def events():
        url = f"{prefect_server['PREFECT_API_URL']}/events/filter"
        named = {"filter": {"event": {"name": ["itl.monitor.decayed"]}}}
        return httpx.post(url, json=named, **AS_OWNER).json()["events"]

    assert eventually(events)[0]["payload"]["alarms"] == found["alarms"]


def test_storage_is_retried_and_bad_data_is_not(project, client, ask, monkeypatch):
    monkeypatch.setattr("itl_dist.flows.runner.RETRY_SECONDS", [0.0, 0.0])
    errors = [InputError("the data is bad"), StoreError("the disk hiccuped")]

    def check(*arguments):
        raise errors.pop()

    monkeypatch.setattr(Run, "check", check)
    project.put(sales(100))
    with pytest.raises(InputError, match="the data is bad"):
        itl_run(project, client)
    run, _ = latest_run(ask)
    assert run["state_name"] == "Failed"

    def log():
        found = ask("logs", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(it["message"] for it in found)

    eventually(lambda: log().count("Finished in state Failed") == 2)
    assert "Traceback" not in log()


def test_a_retry_resumes_the_fit_that_it_lost(project, client, ask, monkeypatch):
    from itl_dist.flows.runner import TaskRunner
    from itl_dist.flows.training import train

    monkeypatch.setattr("itl_dist.flows.runner.RETRY_SECONDS", [0.0, 0.0])
    steps, lost_at = [], []

    def step(self, objective):
        steps.append(objective)
        if len(steps) in lost_at:
            raise ClusterError("the Dask scheduler is gone")

    monkeypatch.setattr(TaskRunner, "step", step)
    project.put(frame := sales(500))
    project.configure(cluster={"scheduler": client.scheduler.address})
    calm, retried = (str(project.folder / name) for name in ("calm.zarr", "retried.zarr"))
    train(str(project.config), calm)
    expected = steps.copy()
    steps.clear()
    lost_at.append(len(expected) - 2)
    train(str(project.config), retried)
    assert steps == expected, "no iteration ran twice"
    np.testing.assert_array_equal(load(retried).predict(frame), load(calm).predict(frame))


def test_the_training_and_scoring_flows(project, client, ask):
    from itl_dist.flows.scoring import score
    from itl_dist.flows.training import train

    project.put(frame := sales(500))
    project.configure(cluster={"scheduler": client.scheduler.address}, registry="model.zarr")
    model, out = str(project.folder / "model.zarr"), str(project.folder / "out.parquet")
    assert train(str(project.config), model)["rows"] == 500
    assert score(str(project.config), str(project.data), out, [0.9], ["store"]) == 500
    np.testing.assert_allclose(pd.read_parquet(out)["q0.9"], load(model).predict(frame, levels=0.9))


def test_targets_that_are_fitted_side_by_side_log_to_their_run(project, ask, monkeypatch):
    from itl_dist.flows.training import train

    monkeypatch.setattr("itl_dist.flows.runner._LOGGED_PASSES", 1)
    X, Y = targets(300)
    project.put(X.join(Y))
    project.configure(data={"target": TARGETS}, model={"n_jobs": 2}, registry="model.zarr")
    assert train(str(project.config), str(project.folder / "model.zarr"))["targets"] == TARGETS
    its = {"flow_run_id": {"any_": [latest_run(ask)[0]["id"]]}}
    eventually(lambda: any(it["message"].startswith("Pass") for it in ask("logs", logs=its)))


def test_the_work_pools_deployments_name_real_flows(ask):
    text = (Path(__file__).parents[2] / "flows/prefect.yaml").read_text()
    flows = {}
    for deployment in yaml.safe_load(text)["deployments"]:
        module, _, name = deployment["entrypoint"].rpartition(".")
        flows[name] = getattr(importlib.import_module(module), name)
        assert set(deployment["parameters"]) <= set(flows[name].parameters.properties)
    assert set(flows) == {"train", "retrain", "score", "monitor"}


def test_a_schedule_fires_and_its_runs_do_not_pile_up(tmp_path, prefect_server, client, ask):
    project = Project(tmp_path)
    project.put(sales(1000))
    project.configure(schedule={"interval": 4}, cluster={"scheduler": client.scheduler.address})

    def runs(*names):
        assert serving.poll() is None
        return ask("flow_runs", flow_runs={"state": {"name": {"any_": names}}})

    with running(*ITL, "schedule", project.config, env=prefect_server) as serving:
        (run,) = eventually(lambda: [it for it in runs("Promoted") if it["deployment_id"]])
        assert run["auto_scheduled"]
        assert runs("Cancelled"), "runs fell due during the first"
        assert not runs("AwaitingConcurrencySlot")
        (deployment,) = ask("deployments")
        anchor = deployment["schedules"][0]["schedule"]["anchor_date"]
        assert pd.Timestamp(anchor) == pd.Timestamp("2024-01-01", tz="UTC")
        due = pd.Timestamp(run["expected_start_time"]).timestamp()
        assert due % 4 == 0, "the times do not depend on when the command began"
    registry = Registry.at(project.registry)
    assert registry.index().versions == {1: "served"}
    assert b"Version 1 passed the gate" in registry.file(1, "report.html")


def test_the_server_answers_only_its_owner(prefect_server):
    url = httpx.URL(prefect_server["PREFECT_API_URL"])

    def status(auth=AS_OWNER["auth"], **headers):
        options = AS_OWNER | {"auth": auth, "headers": headers}
        return httpx.post(f"{url}/flows/filter", **options).status_code

    assert status() == status(Origin=f"http://localhost:{url.port}") == 200
    assert status(None) == status(("itl", "guess")) == 401
    assert status(Host=f"site.example:{url.port}") == 403
    for origin in ("https://site.example", "null", f"http://127.0.0.1:{url.port + 1}"):
        assert status(Origin=origin) == 403
    events = f"ws://127.0.0.1:{url.port}/api/events/out"
    with connect(events, subprotocols=["prefect"], proxy=None) as socket:
        assert socket.subprotocol == "prefect"
    with pytest.raises(InvalidStatus, match="403"):
        connect(events, origin="https://site.example", subprotocols=["prefect"], proxy=None)
    lines = [" ".join(child.cmdline()) for child in psutil.Process().children()]
    (line,) = (line for line in lines if "flows.guard" in line)
    assert "itl:test" not in line


def test_a_flow_called_with_no_server_starts_a_guarded_one(tmp_path):
    code = """
import httpx
from prefect import get_run_logger
from prefect.settings import PREFECT_API_URL
from itl_dist.flows.server import guarded_flow

@guarded_flow("probe")
def probe():
    get_run_logger().info("the last words")
    url = f"{PREFECT_API_URL.value()}/flows/filter"
    for headers in ({}, {"Origin": "https://site.example"}):
        print(httpx.post(url, headers=headers, trust_env=False).status_code)

probe()
"""
    env = {name: it for name, it in os.environ.items() if name != "PREFECT_API_URL"}
    env["PREFECT_HOME"] = str(tmp_path)
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["401", "403"]), done.stderr
    assert "Traceback" not in done.stderr
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as history:
        assert ("the last words",) in history.execute("select message from log").fetchall()
