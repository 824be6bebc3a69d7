"""Ctrl-C reaches every process of a command, as a terminal sends it."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing, suppress

import psutil

from tests.fixtures.cluster import wait_until
from tests.fixtures.processes import is_alive, running_python
from tests.fixtures.project import Project, sales


def test_a_run_that_is_stopped_while_its_workers_start_is_recorded(tmp_path):
    project, log = Project(tmp_path), tmp_path / "log"
    project.put(sales(100))
    env = {name: it for name, it in os.environ.items() if name != "PREFECT_API_URL"}
    env["PREFECT_HOME"] = str(tmp_path / "prefect")
    code = "from itl_dist.cli.main import main; main()"
    with running_python(code, log, "run", project.config, "--workers=1", env=env) as driver:

        def has_worker():
            with suppress(psutil.Error):
                return any("--multiprocessing-fork" in it.cmdline() for it in driver.children())

        wait_until(lambda: has_worker() or driver.poll() is not None, 300)
        children = driver.children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.wait(120) == 130
        wait_until(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in log.read_text()
    with closing(sqlite3.connect(tmp_path / "prefect/prefect.db")) as history:
        assert history.execute("select state_name from flow_run").fetchall() == [("Crashed",)]


def test_a_process_that_will_not_stop_is_ended_with_its_children(tmp_path):
    code = """
import subprocess, time
from itl_dist._util.signals import shutdown_deadline

shutdown_deadline(0.1)
signal.signal(signal.SIGTERM, lambda *_: None)
print(subprocess.Popen(["sleep", "600"]).pid, flush=True)
time.sleep(600)
"""
    log = tmp_path / "log"
    with running_python(code, log, stdout=subprocess.PIPE) as process, process.stdout:
        child = psutil.Process(int(process.stdout.readline()))
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
        wait_until(lambda: not is_alive(child))
