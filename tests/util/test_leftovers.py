"""What a killed run leaves behind, and what the machine around a run may be like."""

import errno
import ntpath
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pyarrow as pa
import pytest
import zarr.storage._local

from itl_dist._util import leftovers
from itl_dist._util.atomic import draft_path
from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.locations import filesystem
from itl_dist._util.threads import thread_count
from itl_dist.data.sources.staged import staging_folder
from itl_dist.data.writers import tables
from itl_dist.storage import folder
from tests.fixtures.processes import is_alive, running_python

KILLED = """
import subprocess, time
from itl_dist._util.leftovers import temporary_folder
from itl_dist._util.watchdog import watchdog
with watchdog(), temporary_folder():
    print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, flush=True)
    time.sleep(600)
"""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def dead_tag():
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as process:
        return leftovers.owner_tag().replace(f"-{os.getpid()}-", f"-{process.pid}-")


def test_nothing_outlives_a_killed_process(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(temporary)}}
    with running_python(KILLED, tmp_path / "log", **options) as run:
        child = psutil.Process(int(run.stdout.readline()))
        try:
            (watcher,) = (process for process in run.children() if process != child)
            wait_for(
                lambda: all(time.sleep(0.2) or watcher.status() == "sleeping" for _ in range(8))
            )
            assert any(temporary.iterdir())
            run.kill()
            wait_for(lambda: not is_alive(child) and not is_alive(watcher))
        finally:
            if is_alive(child):
                child.kill()
    assert not any(temporary.iterdir())


def test_staging_clears_only_what_was_abandoned(place, dead_tag):
    fs, path = filesystem(place)
    now = int(time.time())
    kept = [leftovers.owner_tag(), f"00000000-1-{now}-0000000a", "by-hand"]
    for tag in (*kept, dead_tag, f"00000000-1-{now - 8 * 86_400}-0000000a"):
        fs.makedirs(f"{path}/_itl-staged-{tag}", exist_ok=True)
        fs.pipe_file(f"{path}/_itl-staged-{tag}/0-0.arrow", b"rows")
    with staging_folder(place):
        pass
    assert fs.find(path) == sorted(f"{path}/_itl-staged-{tag}/0-0.arrow" for tag in kept)


@pytest.mark.parametrize("name", ["p.csv", "p.zarr"])
def test_an_output_clears_abandoned_drafts(tmp_path, dead_tag, name):
    (tmp_path / f".itl-{dead_tag}.tmp/array").mkdir(parents=True)
    (live := Path(draft_path(str(tmp_path)))).touch()
    tables.write_tables([pa.table({"q": [1.0]})], str(tmp_path / name))
    assert set(tmp_path.iterdir()) == {live, tmp_path / name}


@pytest.mark.parametrize("writes", range(8))
def test_a_full_disk_leaves_no_draft(tmp_path, monkeypatch, writes):
    put, left = zarr.storage._local._put, iter(range(writes))

    def fill(path, *arguments, **options):
        if next(left, None) is None:
            time.sleep(0.02 if path.parent.suffix == ".tmp" else 0)
            path.parent.mkdir(parents=True, exist_ok=True)
            raise OSError(errno.ENOSPC, "No space left on device")
        return put(path, *arguments, **options)

    monkeypatch.setattr(zarr.storage._local, "_put", fill)
    with pytest.raises(StoreError, match="No space left"):
        tables.write_tables([pa.table({"a": [1.0], "b": [2.0]})], str(tmp_path / "p.zarr"))
    time.sleep(0.1)
    assert not any(tmp_path.iterdir())


def test_threads_keep_within_a_containers_quota(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 37)
    assert (thread_count(None), thread_count(-1), thread_count(3)) == (37, 37, 3)


def test_on_windows_an_output_inside_an_input_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "os", SimpleNamespace(path=ntpath))
    with pytest.raises(InputError, match="lies inside the input"):
        tables.check_output(f"{tmp_path}/Data/p.csv", [f"{tmp_path}/data"])


def test_on_windows_a_missing_drive_is_refused(monkeypatch):
    monkeypatch.setattr(folder, "os", SimpleNamespace(path=ntpath))
    with pytest.raises(StoreError, match="Q:/ is not a folder that can be written to"):
        folder.Folder(filesystem(".")[0], "Q:/models/a.zarr").probe()
