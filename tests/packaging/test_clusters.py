"""The set-ups in cluster/, run on loopback where they can be, and parsed where they cannot."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

from itl_dist import InfiniteQuantileRegressor, load
from itl_dist._util.locations import filesystem
from itl_dist.workflows.config.file import Config
from tests.fixtures.processes import running
from tests.fixtures.s3 import SECRET, free_port

CLUSTER = Path(__file__).parents[2] / "cluster"
SETTINGS = {"kernel": "laplace", "n_centers": 16, "validation_fraction": 0}


@pytest.fixture(autouse=True)
def _commands(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.delenv("LISTEN", raising=False)
    monkeypatch.chdir(tmp_path)


def listening(*processes):
    family = [it for process in processes for it in (process, *process.children(recursive=True))]
    sockets = []
    for process in family:
        with suppress(psutil.NoSuchProcess):  # The scripts run short commands as they start.
            sockets += process.net_connections()
    return {it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN}


def test_a_fit_from_s3_to_s3_on_hosts_with_mutual_tls(s3_url, frame, tmp_path):
    shops = frame.sort_values("shop", kind="stable")
    for shop, rows in shops.groupby("shop"):
        rows.drop(columns="shop").to_parquet(f"{s3_url}/data/shop={shop}/0.parquet")
    Path("config.yaml").write_text(yaml.safe_dump({"model": SETTINGS, "cluster": {"timeout": 200}}))
    hosts, port = CLUSTER / "hosts", free_port()
    subprocess.run([hosts / "certificates.sh", "tls"], check=True)
    assert {it.name for it in Path("tls").iterdir()} == {"scheduler", "worker", "client"}
    assert Path("tls/worker/key.pem").stat().st_mode & 0o077 == 0
    address = f"tls://127.0.0.1:{port}"
    with (
        running(hosts / "scheduler.sh", "tls/scheduler", f"--port={port}") as scheduler,
        running(hosts / "worker.sh", "tls/worker", address, "--nworkers=2") as workers,
    ):
        deadline = time.monotonic() + 120
        while not listening(scheduler) and time.monotonic() < deadline:
            time.sleep(0.2)
        command = f"itl fit {s3_url}/data --target y --out {s3_url}/m.zarr --config config.yaml"
        done = subprocess.run(
            [hosts / "with-tls.sh", "tls/client", *command.split(), "--scheduler", address],
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, done.stderr
        assert listening(scheduler, workers) == {"127.0.0.1"}
    X = shops[["x", "size", "shop"]]
    expected = InfiniteQuantileRegressor(**SETTINGS).fit(X, shops["y"]).predict(X, [0.1, 0.9])
    np.testing.assert_array_equal(load(f"{s3_url}/m.zarr").predict(X, [0.1, 0.9]), expected)
    fs, bucket = filesystem(s3_url)
    assert fs.ls(bucket) == [f"{bucket}/data", f"{bucket}/m.zarr"]
    assert SECRET not in done.stderr + done.stdout + fs.read_text(f"{bucket}/m.zarr/zarr.json")


def test_one_machine_stays_on_loopback_and_leaves_no_process():
    from distributed import Client

    port = free_port()
    with running(CLUSTER / "local.sh", "1", "1GB", str(port)) as script:
        with Client(f"tcp://127.0.0.1:{port}", timeout=120, set_as_default=False) as client:
            client.wait_for_workers(1, 120)
        assert listening(script) == {"127.0.0.1"}
        children = script.children()
        script.terminate()
        script.wait(60)
        assert len(children) == 2
        assert not any(it.is_running() for it in children)


def test_slurm_runs_the_command_on_its_jobs_and_cancels_them(tmp_path):
    """With stand-ins for sbatch and scancel that run the job script on this machine."""
    programs = {
        "sbatch": 'cp "$1" job; setsid bash job > job.log 2>&1 & echo $! | tee submitted',
        "scancel": 'echo "$1" > cancelled; kill -KILL "-$1"',
    }
    for name, text in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
    task = "import distributed, sys; c = distributed.Client(sys.argv[2])"
    task += "; sys.exit(c.submit(len, sys.argv[2].partition('127')[0]).result())"
    options = "--interface lo --jobs 1 --cores 1 --memory 1GB --queue short --wait 200 --"
    command = [sys.executable, CLUSTER / "slurm.py", *options.split(), sys.executable, "-c", task]
    try:
        assert subprocess.run(command, timeout=300).returncode == len("tls://")
        assert Path("cancelled").read_text() == Path("submitted").read_text()
    finally:
        if not Path("cancelled").exists() and Path("submitted").exists():
            os.killpg(int(Path("submitted").read_text()), signal.SIGKILL)
    assert "#SBATCH -p short" in Path("job").read_text()
    assert not list(tmp_path.glob(".itl-tls-*"))


def containers():
    """The command of every container in the compose file and the Kubernetes manifests."""

    def read(name):
        return yaml.safe_load((CLUSTER / name).read_text())

    services = read("compose/compose.yaml")["services"]
    yield from (
        shlex.split(services[it]["command"]) for it in ("scheduler", "worker", "retrain", "serve")
    )
    cluster, job = read("kubernetes/cluster.yaml")["spec"], read("kubernetes/fit.yaml")["spec"]
    for pod in (cluster["scheduler"], cluster["worker"], job["template"]):
        yield pod["spec"]["containers"][0]["args"][2:]


@pytest.mark.parametrize("command", list(containers()), ids=lambda command: " ".join(command[:2]))
def test_a_containers_command_is_understood(command):
    import typer
    from distributed.cli import dask_scheduler, dask_worker

    from itl_dist.cli.main import app

    commands = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    commands |= typer.main.get_command(app).commands
    context = commands[command[1]].make_context(command[1], command[2:])
    # Dask takes whatever it does not know for the scheduler's address or a preload's argument.
    assert not context.params.get("preload_argv")
    assert not (context.params.get("scheduler") or "").startswith("-")


def test_compose_publishes_on_loopback_and_its_config_loads():
    services = yaml.safe_load((CLUSTER / "compose/compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert Config.read(CLUSTER / "compose/retrain.yaml").cluster.scheduler == "tcp://scheduler:8786"


def test_composes_prefect_server_needs_the_password_that_its_client_has():
    services = yaml.safe_load((CLUSTER / "compose/compose.yaml").read_text())["services"]
    password = services["prefect"]["environment"]["PREFECT_SERVER_API_AUTH_STRING"]
    assert "${PREFECT_SECRET:?" in password
    assert services["retrain"]["environment"]["PREFECT_API_AUTH_STRING"] == password


def test_containers_stage_csv_rows_where_their_workers_can_read_them():
    assert Config.read(CLUSTER / "compose/retrain.yaml").data.staging.startswith("s3://itl/")
    (fit,) = (command for command in containers() if command[:2] == ["itl", "fit"])
    assert any(flag.startswith("--staging=s3://") for flag in fit)
