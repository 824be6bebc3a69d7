"""Promotions, rollbacks and versions that do not load, while requests keep coming."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd
import pytest

from itl_dist import load
from itl_dist._util.errors import StoreError
from itl_dist.serving import follower as following
from itl_dist.serving.follower import Follower
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.layout import Version
from itl_dist.storage.registry.versions import Registry


def add(registry, model):
    record = Version(created=datetime.now(UTC), parent=registry.index().current)
    return registry.commit(registry.write(model, record, {})).current


@pytest.fixture
def model(stored):
    return load_model(stored)


@pytest.fixture
def registry(tmp_path, model):
    registry = Registry.at(tmp_path / "registry")
    registry.create()
    add(registry, model)
    return registry


def test_ten_promotions_and_a_rollback_under_load(registry, model, row, serve, monkeypatch):
    monkeypatch.setattr(following, "POLL_SECONDS", 0.02)
    for parent in range(1, 11):
        coefficients = model.kernel.coefficients * (1 - parent / 20)
        changed = replace(model, kernel=replace(model.kernel, coefficients=coefficients))
        registry.write(changed, Version(created=datetime.now(UTC), parent=parent), {})
    follower = Follower(registry.location)
    client, done, replies = serve(follower), threading.Event(), []
    levels, rows = [0.1, 0.9], [row | {"price": k / 200} for k in range(200)]

    def ask(count):
        while not done.wait(0.005):
            reply = client.post("/predict", json={"rows": rows[:count], "levels": levels})
            replies.append((count, reply.raise_for_status().json()))

    def wait_for(version):
        start, deadline = len(replies), time.monotonic() + 60
        while {n for n, reply in replies[start:] if reply["version"] == version} != {1, 200}:
            assert time.monotonic() < deadline
            assert [asker.exception() for asker in askers if asker.done()] == []
            time.sleep(0.01)

    with follower.following(), ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask, count) for count in (1, 1, 200)]
        try:
            wait_for(1)
            for version in range(2, 12):
                registry.commit(version)
                wait_for(version)
            wait_for(registry.rollback().current)
        finally:
            done.set()
        for asker in askers:
            asker.result()
    expected = {
        version: load(registry.path(version)).predict(pd.DataFrame(rows), levels).tolist()
        for version in range(1, 12)
    }
    assert len({answers[0][0] for answers in expected.values()}) == 11
    assert {reply["version"] for _, reply in replies} == set(expected)
    for count, reply in replies:
        assert reply["predictions"] == expected[reply["version"]][:count]


def test_a_version_that_does_not_load_leaves_the_old_one(
    registry, model, row, serve, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(following, "RETRY_SECONDS", 0)
    follower = Follower(registry.location)
    client = serve(follower)
    before = client.post("/predict", json={"rows": [row]}).json()
    shutil.move(registry.path(add(registry, model)), tmp_path / "away")
    follower.refresh()
    follower.refresh()
    assert client.post("/predict", json={"rows": [row]}).json() == before
    assert client.get("/health").raise_for_status().json() == {"status": "stale", "version": 1}
    assert "versions/2" in client.get("/model").json()["problem"]
    assert "itl_model_stale 1.0" in client.get("/metrics").text
    assert caplog.text.count("Still serving version 1") == 1
    shutil.move(tmp_path / "away", registry.path(2))
    follower.refresh()
    assert client.get("/health").json() == {"status": "ok", "version": 2}
    assert "itl_model_version 2.0" in client.get("/metrics").text


def test_a_broken_version_is_not_read_at_every_look(registry, model, tmp_path):
    follower = Follower(registry.location)
    shutil.move(registry.path(add(registry, model)), tmp_path / "away")
    follower.refresh()
    shutil.move(tmp_path / "away", registry.path(2))
    follower.refresh()
    assert follower.current.version == 1
    assert follower.problem is not None
    registry.rollback()
    follower.refresh()
    assert follower.problem is None


def test_a_registry_that_is_deleted_and_made_again(registry, old, serve, tmp_path):
    follower = Follower(registry.location)
    client = serve(follower)
    shutil.rmtree(registry.location)
    follower.refresh()
    assert client.get("/health").json() == {"status": "stale", "version": 1}
    old.save(tmp_path / "other")
    registry.create()
    assert add(registry, load_model(tmp_path / "other")) == 1
    follower.refresh()
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Row"]["required"] == ["x", "shop", "size"]


def test_a_server_does_not_start_without_a_model(tmp_path):
    with pytest.raises(StoreError, match="cannot load the model"):
        Follower(str(tmp_path / "absent"))
    Registry.at(tmp_path / "empty").create()
    with pytest.raises(StoreError, match="no current version"):
        Follower(str(tmp_path / "empty"))
