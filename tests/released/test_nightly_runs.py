"""The registry of every release opens whole, and nightly runs carry on in it."""

import tarfile
from pathlib import Path

import pytest

from itl_dist.storage.registry.versions import Registry
from tests.fixtures.project import Project, sales

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.mark.filterwarnings("ignore::itl_dist.ItlWarning")
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_nightly_runs_carry_on(archive, tmp_path, monkeypatch):
    monkeypatch.setattr("itl_dist.workflows.retrain.stages.Run.report", lambda *arguments: None)
    project = Project(tmp_path)
    with tarfile.open(archive) as opened:
        files = [member for member in opened if member.name.startswith("./registry")]
        opened.extractall(tmp_path, files, filter="data")
    (tmp_path / "registry").rename(project.registry)
    registry = Registry.at(project.registry)
    assert [registry.model(number).task.name for number in (1, 2)] == ["expectile", "svr"]

    # The stored versions learned from other columns, so a person must promote the first new one.
    project.put(sales(1000))
    first = project.run()
    assert (first.status, first.number, first.current) == ("held", 3, 1)
    assert "cannot be compared with version 1" in first.version.verdict.reasons[-1]
    registry.promote(3)
    project.put(sales(200, seed=1), "night1")
    assert project.run().status == "promoted"
    assert registry.index().history == [1, 3, 4]
