"""The executor that a config asks for."""

from contextlib import nullcontext

from typer.testing import CliRunner

from itl_dist.cli.main import app
from itl_dist.workflows.config import cluster
from itl_dist.workflows.config.file import Config
from tests.fixtures.project import Project, sales


def test_a_fit_runs_on_the_threads_of_n_jobs(tmp_path, monkeypatch):
    started, real = [], cluster.ThreadExecutor
    monkeypatch.setattr(cluster, "ThreadExecutor", lambda n: started.append(n) or real(n))
    project = Project(tmp_path)
    project.configure(model={"n_jobs": 7})
    project.put(sales(100))
    arguments = [project.data, "--config", project.config, "--out", tmp_path / "model.zarr"]
    assert CliRunner().invoke(app, ["fit", *map(str, arguments)]).exit_code == 0
    assert started == [7]


def test_n_jobs_sizes_a_local_cluster_unless_workers_does(monkeypatch):
    sizes = []
    monkeypatch.setattr(
        "itl_dist.executors.local_cluster.connect",
        lambda scheduler, workers, memory: nullcontext(sizes.append(workers)),
    )
    monkeypatch.setattr("itl_dist.executors.cluster.ClusterExecutor", lambda *_: None)
    for section in ({}, {"workers": 3}):
        with Config.read(None, model={"n_jobs": 7}, cluster=section).open_executor(True):
            pass
    assert sizes == [7, 3]
