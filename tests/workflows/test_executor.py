"""The executor that a config asks for."""

from contextlib import nullcontext

import pytest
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


@pytest.mark.parametrize(
    ("cores", "section", "shape"),
    [
        (1, {}, (1, 1)),
        (7, {}, (1, 7)),
        (9, {}, (3, 3)),
        (64, {}, (8, 8)),
        (16, {"memory_limit": "2GB"}, (4, 4)),
        (7, {"workers": 3}, (3, 2)),
        (2, {"workers": 3}, (3, 1)),
    ],
)
def test_local_workers_share_the_threads_of_n_jobs(monkeypatch, cores, section, shape):
    shapes = []
    monkeypatch.setattr(
        "itl_dist.executors.local_cluster.connect",
        lambda scheduler, workers, memory, threads: nullcontext(shapes.append((workers, threads))),
    )
    monkeypatch.setattr("itl_dist.executors.cluster.ClusterExecutor", lambda *_: None)
    with Config.read(None, model={"n_jobs": cores}, cluster=section).open_executor(True):
        assert shapes == [shape]
