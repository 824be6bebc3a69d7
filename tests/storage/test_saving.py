"""A save that fails at any point leaves a whole model, and touches nothing else."""

import itertools
import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from subprocess import PIPE, Popen

import fsspec
import numpy as np
import pytest
import xarray as xr

from itl_dist import load
from itl_dist._util.errors import StoreError
from itl_dist._util.locations import filesystem
from itl_dist.model.steps.levels import LevelMap
from itl_dist.storage import lock, models
from itl_dist.storage.dataset import to_dataset
from itl_dist.storage.encoding import serialize
from itl_dist.storage.folder import Folder
from itl_dist.storage.models import check_destination, load_model, save_model


class Killed(BaseException):
    pass


def killed_at(step, monkeypatch, action):
    """Whether the action was stopped, by a failure of its writes and deletions from ``step`` on."""
    count = itertools.count()

    def mortal(real):
        def change(*arguments):
            if next(count) >= step:
                raise Killed
            return real(*arguments)

        return change

    with monkeypatch.context() as patch, suppress(Killed):
        for name in ("_put", "_delete"):
            patch.setattr(Folder, name, mortal(getattr(Folder, name)))
        action()
        return False
    return True


@pytest.fixture
def tiny(monkeypatch):
    """Stand-ins for models with a single array, so that every step of a save can be tried."""
    stored = {k: serialize(to_dataset(LevelMap(np.full(2, k)))) for k in (1, 2, 3)}
    monkeypatch.setattr(models, "Model", LevelMap)
    monkeypatch.setattr(models, "_files", lambda model: stored[model.positions[0]])
    return (
        lambda k, path: save_model(LevelMap(np.full(2, k)), path),
        lambda path: load_model(path).positions[0],
    )


def test_a_save_killed_at_any_step_leaves_the_old_model_or_the_new(place, tiny, monkeypatch):
    save, loaded = tiny
    fs, root = filesystem(place)
    path, seen = f"{place}/m", []
    for step in itertools.count():
        save(1, path)
        assert [it[len(root) :] for it in sorted(fs.find(root))] == [
            "/m/positions/c/0",
            "/m/positions/zarr.json",
            "/m/zarr.json",
        ]
        stopped = killed_at(step, monkeypatch, lambda: save(2, path))
        seen.append(loaded(path))
        if not stopped:
            break
    assert seen == sorted(seen)
    assert seen.count(1) > 3 < seen.count(2)


def test_a_second_killed_save_keeps_what_the_first_left(tmp_path, tiny, monkeypatch):
    save, loaded = tiny
    save(1, tmp_path / "start/m")
    assert killed_at(6, monkeypatch, lambda: save(2, tmp_path / "start/m"))
    assert Folder.at(tmp_path / "start/m").attributes()["incomplete"]
    for step in itertools.count():
        path = shutil.copytree(tmp_path / "start", tmp_path / str(step)) / "m"
        stopped = killed_at(step, monkeypatch, lambda path=path: save(3, path))
        assert loaded(path) in ((2, 3) if stopped else (3,))
        if not stopped:
            break


def test_a_killed_first_save_is_refused_and_can_be_repeated(tmp_path, tiny, monkeypatch):
    save, loaded = tiny
    assert killed_at(2, monkeypatch, lambda: save(1, tmp_path / "m"))
    with pytest.raises(StoreError, match="cut short"):
        loaded(tmp_path / "m")
    save(2, tmp_path / "m")
    assert loaded(tmp_path / "m") == 2


def test_a_deleted_model_is_not_revived_by_its_sibling(tmp_path, tiny):
    save, loaded = tiny
    save(1, tmp_path / "m.saving")
    with pytest.raises(StoreError, match="no such file or folder"):
        loaded(tmp_path / "m")


def test_a_copy_that_fails_its_check_never_replaces_the_model(tmp_path, tiny, monkeypatch):
    save, loaded = tiny
    save(1, tmp_path / "m")
    put = Folder._put
    monkeypatch.setattr(
        Folder, "_put", lambda it, k, data: put(it, k, data[: -("/c/" in k) or None])
    )
    with pytest.raises(StoreError, match=r"cannot save the model at .*'positions' is damaged"):
        save(2, tmp_path / "m")
    assert loaded(tmp_path / "m") == 1


def test_a_reader_gets_a_whole_model_during_a_save(tmp_path, tiny):
    save, loaded = tiny
    save(1, tmp_path / "m")
    for k in (2, 1, 2, 1, 2):
        saver = threading.Thread(target=save, args=(k, tmp_path / "m"))
        saver.start()
        while saver.is_alive():
            assert loaded(tmp_path / "m") in (1, 2)
        assert loaded(tmp_path / "m") == k


def test_saving_over_a_model_keeps_other_files(place, old, new, frame):
    fs, root = filesystem(place)
    path = f"{place}/m[12]"
    old.save(f"{place}/m1")
    old.save(path)
    mine = [f"{root}/m[12]/{name}" for name in ("notes.txt", "bias/notes.txt", "bias/c/1")]
    for name in mine:
        fs.pipe_file(name, b"mine")
    load(path).save(path)
    X = frame.drop(columns="y")
    assert np.array_equal(load(path).predict(X, [0.1, 0.9]), old.predict(X, [0.1, 0.9]))
    new.save(path)
    assert np.array_equal(load(path).predict(X[["x"]]), new.predict(X[["x"]]))
    assert np.array_equal(load(f"{place}/m1").predict(X), old.predict(X))
    assert [fs.cat_file(name) for name in mine] == [b"mine"] * 3
    assert not [name for name in fs.find(f"{root}/m[12]") if "centers" in name]
    assert not fs.exists(f"{root}/m[12].saving")


@pytest.mark.parametrize("name", ["m", "m/notes.txt", "m/zarr.json", "m.saving/notes.txt"])
def test_a_place_that_holds_something_else_is_refused(place, old, name):
    fs, root = filesystem(place)
    with fsspec.open(f"{place}/{name}", "wb") as file:
        file.write(b'{"attributes": {}}')
    with pytest.raises(StoreError, match="not a model's"):
        old.save(f"{place}/m")
    assert fs.find(root) == [f"{root}/{name}"]


def test_a_hopeless_destination_is_refused_before_the_fit(tmp_path, s3_url):
    (tmp_path / "file").touch()
    for location, reason in [
        (tmp_path / "file/m", "[Nn]ot a (folder|directory)"),
        (s3_url, "inside the bucket"),
        (f"{s3_url}-absent/m", "the bucket '.*-absent' does not exist"),
    ]:
        with pytest.raises(StoreError, match=reason):
            check_destination(location)


@pytest.mark.parametrize("axes", [1, 2, 3, 4])
def test_any_number_of_saves_leave_only_the_model(axes, tmp_path, monkeypatch):
    files = serialize(xr.Dataset({"cube": (list("abcd")[:axes], np.ones((2,) * axes))}))
    root = json.loads(files["zarr.json"]) | {
        "attributes": {"format": "itl-dist", "checksums": {"cube": ""}}
    }
    monkeypatch.setattr(
        models, "_files", lambda _: files | {"zarr.json": json.dumps(root).encode()}
    )
    monkeypatch.setattr(Folder, "read", lambda _: None)
    for _ in range(4):
        save_model(None, tmp_path / "model.zarr")
        assert [path.name for path in tmp_path.iterdir()] == ["model.zarr"]


def test_empty_folders_of_an_earlier_save_are_cleared(old, tmp_path):
    old.save(tmp_path / "model.zarr")
    (tmp_path / "model.zarr.saving/forecast_history_columns/c/0/0").mkdir(parents=True)
    old.save(tmp_path / "model.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["model.zarr"]


def test_saves_at_once_leave_one_whole_model_and_no_lock(place, tiny):
    save, loaded = tiny
    fs, root = filesystem(place)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda k: save(k, f"{place}/m"), [1, 2, 3] * 3))
    assert loaded(f"{place}/m") in (1, 2, 3)
    assert len(fs.find(root)) == 3


def test_of_two_changes_to_one_model_the_later_is_refused(place, tiny):
    (save, loaded), path = tiny, f"{place}/m"
    save(1, path)
    before = models.revision(path)
    save_model(LevelMap(np.full(2, 2)), path, replaces=before)
    with pytest.raises(StoreError, match="another process has saved it"):
        save_model(LevelMap(np.full(2, 3)), path, replaces=before)
    assert loaded(path) == 2


HOLD_THE_LOCK = """
import sys
from itl_dist._util.locations import filesystem
from itl_dist.storage.lock import locked
with locked(*filesystem(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_writer_blocks_others_only_while_it_lives(place, tiny, monkeypatch):
    (save, loaded), path = tiny, f"{place}/m"
    monkeypatch.setattr(lock, "WAIT_SECONDS", 0.5)
    with Popen([sys.executable, "-c", HOLD_THE_LOCK, path], stdin=PIPE, stdout=PIPE) as writer:
        assert writer.stdout.readline()
        with pytest.raises(StoreError, match="another process is saving it"):
            save(1, path)
        writer.kill()
    save(2, path)
    assert loaded(path) == 2
    assert not filesystem(place)[0].exists(f"{path}.lock")


def test_a_lease_runs_out_unless_renewed_and_its_old_holder_stops(s3_url, tiny, monkeypatch):
    (save, loaded), (fs, path) = tiny, filesystem(f"{s3_url}/m")
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    with lock.locked(fs, path) as confirm:
        fs.pipe_file(f"{path}.lock", b"a writer on another machine")
        with pytest.raises(StoreError, match="another process"):
            confirm()
    assert fs.exists(f"{path}.lock")
    save(1, f"{s3_url}/m")
    assert loaded(f"{s3_url}/m") == 1
