"""Races, kills and pruning, on a disk and on S3."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest
from typer.testing import CliRunner

from itl_dist import load
from itl_dist._util.errors import InputError, StoreError
from itl_dist.cli.main import app
from itl_dist.storage import swap
from itl_dist.storage.registry import versions
from itl_dist.storage.registry.layout import Verdict, Version
from itl_dist.storage.registry.resolve import load_current
from itl_dist.storage.registry.versions import Registry
from tests.fixtures.project import Project, sales

KILLED = """
import os, signal, sys
from pathlib import Path
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.retrain.run import Runner, retrain
from itl_dist.storage import swap

write = swap.write
def die_holding_the_lock(fs, path, data):
    if path.endswith("registry.json") and b'"2": "served"' in data:
        Path(path + ".draft").write_bytes(data[:40])
        os.kill(os.getpid(), signal.SIGKILL)
    write(fs, path, data)

swap.write = die_holding_the_lock
retrain(Config.read(sys.argv[1]), Runner(), True, ThreadExecutor(1))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.put(sales(8))
    project.configure(gate={"fraction": 1e-9})  # With no rows to score, there is no report.
    project.run()
    return load_current(project.registry)


@pytest.fixture
def registry(tmp_path):
    registry = Registry.at(tmp_path / "registry")
    registry.create()
    return registry


def write(registry, model, tag=0, held=False):
    verdict = Verdict(reasons=["it is worse"] if held else [])
    record = Version(created=datetime.now(UTC), parent=registry.index().current, verdict=verdict)
    return registry.write(replace(model, summary=model.summary | {"tag": tag}), record, {})


def add(registry, model, tag=0, held=False):
    return registry.commit(write(registry, model, tag, held))


def together(function, arguments):
    start = Barrier(len(arguments))
    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(lambda it: (start.wait(), function(it))[1], arguments))


def test_racing_promotions_have_one_winner(place, model):
    registry = Registry.at(f"{place}/registry")
    together(lambda _: registry.create(), range(4))
    numbers = together(lambda tag: write(registry, model, tag), range(4))
    assert sorted(numbers) == [1, 2, 3, 4]
    together(registry.commit, numbers)
    index = registry.index()
    assert sorted(map(index.status, numbers)) == ["current", *["overtaken"] * 3]
    assert load_current(registry.location).summary["tag"] == numbers.index(index.current)
    assert len(registry.prune(0)) == 3
    assert load_current(registry.location).summary["tag"] == numbers.index(index.current)


def test_on_s3_a_write_from_a_stale_read_is_refused_and_redone(s3_url):
    fs, path = versions.filesystem(f"{s3_url}/counter")
    seen = []

    def change(data):
        seen.append(data)
        if len(seen) < 3:
            fs.pipe_file(path, b"rival %d" % len(seen))
        return b"mine after " + (data or b"")

    swap.swap(fs, path, change)
    assert seen == [None, b"rival 1", b"rival 2"]
    assert fs.cat_file(path) == b"mine after rival 2"


def test_on_s3_a_rival_that_came_and_went_only_costs_another_try(s3_url, monkeypatch):
    fs, path = versions.filesystem(f"{s3_url}/lock")
    write = fs.pipe_file

    def beaten_once(*arguments, **condition):
        monkeypatch.setattr(fs, "pipe_file", write)
        write(path, b"rival")
        try:
            write(*arguments, **condition)
        finally:
            fs.rm_file(path)

    monkeypatch.setattr(fs, "pipe_file", beaten_once)
    swap.swap(fs, path, lambda _: b"mine")
    assert fs.cat_file(path) == b"mine"


def test_a_kill_between_writing_and_promoting_leaves_the_old_version(project):
    project.put(sales(1000))
    project.run()
    served = project.served()
    project.put(sales(50, seed=1), "second")
    killed = subprocess.run([sys.executable, "-c", KILLED, project.config], timeout=300)
    assert killed.returncode == -signal.SIGKILL
    assert (project.registry / "versions/2/version.json").exists()
    np.testing.assert_array_equal(project.served(), served)
    outcome = project.run()
    assert (outcome.status, outcome.number) == ("promoted", 3)


def test_pruning_spares_the_current_version_and_its_rollback_target(registry, model):
    for tag, held in enumerate([False, False, False, True, True], start=1):
        add(registry, model, tag, held)
    assert registry.prune(1) == [1, 4]
    assert sorted(it.name for it in Path(registry.location, "versions").iterdir()) == list("235")
    registry.rollback()
    assert load_current(registry.location).summary["tag"] == 2
    with pytest.raises(InputError, match="no earlier version"):
        registry.rollback()


def test_pruning_spares_a_version_being_written_until_it_is_abandoned(registry, model, monkeypatch):
    number = write(registry, model)
    registry.prune(0)
    assert Path(registry.path(number)).exists()
    monkeypatch.setattr(versions, "ABANDONED_AFTER", timedelta(0))
    registry.prune(0)
    assert not Path(registry.path(number)).exists()
    with pytest.raises(StoreError, match="has lost"):
        registry.commit(number)


def test_a_damaged_version_is_never_made_current(registry, model):
    add(registry, model)
    add(registry, model)
    Path(registry.path(1), "zarr.json").unlink()
    for switch in (registry.rollback, lambda: registry.promote(1)):
        with pytest.raises(StoreError, match="cannot load"):
            switch()
    assert registry.index().current == 2


def test_strange_folders_and_indexes_are_refused_and_left_alone(registry, tmp_path):
    with pytest.raises(StoreError, match="an empty folder"):
        Registry.at(tmp_path).create()
    with pytest.raises(StoreError, match="on a disk or on S3"):
        Registry.at("memory://registry").create()
    index = Path(registry.location, "registry.json")
    stored = json.loads(index.read_text())
    for text, message in (("{", "damaged"), (json.dumps(stored | {"format_version": 2}), "newer")):
        index.write_text(text)
        for action in (registry.create, lambda: load(registry.location)):
            with pytest.raises(StoreError, match=message):
                action()
        assert index.read_text() == text
    index.write_text(json.dumps(stored | {"later_key": 1}))
    registry.prune(1)
    assert json.loads(index.read_text())["later_key"] == 1


def test_the_commands(registry, model):
    def itl(command, *arguments):
        words = ["models", command, registry.location, *arguments]
        return CliRunner().invoke(app, words, catch_exceptions=False).stdout

    def statuses():
        return [it["status"] for it in json.loads(itl("list", "--json"))]

    add(registry, model)
    add(registry, model, held=True)
    assert statuses() == ["current", "held"]
    assert "Version 2 was held: it is worse" in itl("list")
    assert "held: it is worse" in itl("show", "2")
    assert json.loads(itl("show", "--json"))["version"] == 1
    assert itl("promote", "2") == "Version 2 is current.\n"
    assert statuses() == ["retired", "current"]
    assert itl("rollback") == "Version 1 is current.\n"
    assert itl("prune", "--keep", "0") == "Deleted versions: 2.\n"
    with pytest.raises(InputError, match="no version 2; it has: 1"):
        itl("promote", "2")
