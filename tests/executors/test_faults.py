"""Workers that die, join, fall silent or differ, and a scheduler that goes."""

import logging
import os
import signal
import time

import dask
import pyarrow as pa
import pytest
from distributed import get_worker

import itl_dist
from itl_dist._util.errors import ClusterError, InputError
from itl_dist.data.sources.memory import TableSource
from itl_dist.executors import assignment, blocks, cluster, objective
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.local_cluster import connect
from itl_dist.executors.threads import ThreadExecutor
from tests.fixtures.cluster import (
    Deadly,
    Recorder,
    bits,
    fit_on,
    numbered_blocks,
    sloped_rows,
    threaded_cluster,
    wait_until,
)

ROWS = sloped_rows(4000)


@pytest.fixture(autouse=True)
def _eight_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CELLS", 2000)


@pytest.fixture
def expected():
    return bits(fit_on(ThreadExecutor(1), ROWS))


def blocks_held(client):
    def count(dask_worker):
        return sum(len(getattr(it, "_blocks", ())) for it in dask_worker.plugins.values())

    return sorted(client.run(count).values())


def test_real_processes_that_differ_or_are_killed(expected, tmp_path, monkeypatch):
    monkeypatch.setattr(Deadly, "trap", tmp_path / "trap")

    def replaced():
        client.wait_for_workers(2, 120)
        wait_until(lambda: len(executor._pool.workers()) == 2)

    class Arming(Recorder):
        def inform(self, text):
            if not self.said("Memory plan"):
                Deadly.trap.touch()
            super().inform(text)

    with connect(workers=2, memory_limit="2GB") as client:
        odd = min(client.nthreads())
        relabel = lambda version: setattr(itl_dist, "__version__", version)  # noqa: E731
        client.run(relabel, "0.0.1", workers=[odd])
        with pytest.raises(ClusterError, match=f"the worker at {odd} has itl-dist 0.0.1, but"):
            fit_on(ClusterExecutor(client), ROWS)
        client.run(relabel, itl_dist.__version__)

        # One worker dies in the first pass, after it has summed three of its four blocks.
        held = []
        monitor = Arming({1: replaced, 3: lambda: held.extend(blocks_held(client))})
        executor = ClusterExecutor(client)
        assert bits(fit_on(executor, Deadly(ROWS), monitor)) == expected
        assert monitor.said("Lost the worker")
        assert held == [4, 4]

        # A frozen worker keeps its connections open, like one whose network is cut.
        pid = min(client.run(os.getpid).values())
        monitor = Recorder({2: lambda: os.kill(pid, signal.SIGSTOP)})
        try:
            assert bits(fit_on(ClusterExecutor(client, 10), ROWS, monitor)) == expected
        finally:
            os.kill(pid, signal.SIGCONT)
        assert monitor.said("Lost the worker")

        monkeypatch.setattr(cluster, "ATTEMPTS", 1)
        Deadly.trap.touch()
        with pytest.raises(ClusterError, match=r"workers keep dying.*more than 2 GB"):
            fit_on(ClusterExecutor(client), Deadly(ROWS))


def test_a_worker_that_leaves_during_the_survey_loses_no_rows():
    with threaded_cluster(2) as client:
        scan = ClusterExecutor(client).scan(TableSource(ROWS), ["a", "b", "c", "y"], _slow_span)
        found = [next(scan)]
        client.cluster.scale(1)
        assert [*found, *scan] == [(k, 500) for k in range(0, 4000, 500)]


def test_a_worker_that_leaves_during_a_pass_loses_no_rows(expected, monkeypatch):
    def slow_sums(block, query, block_sums=objective.block_sums):
        if leaving:
            client.loop.add_callback(leaving.pop().close, executor_wait=False)
            time.sleep(2)
        return block_sums(block, query)

    monkeypatch.setattr(objective, "block_sums", slow_sums)
    with threaded_cluster(3) as client:
        leaving = []
        monitor = Recorder({2: lambda: leaving.append(client.cluster.workers[0])})
        assert bits(fit_on(ClusterExecutor(client), ROWS, monitor)) == expected
    assert monitor.said("Lost the worker")
    assert monitor.said("on 2 workers")


def test_a_pass_that_loses_every_worker_it_is_given_stops(monkeypatch):
    def deadly(block):
        get_worker().loop.add_callback(get_worker().close, executor_wait=False)
        time.sleep(1)

    monkeypatch.setattr(assignment, "ATTEMPTS", 2)
    with threaded_cluster(3) as client:
        with pytest.raises(ClusterError, match="workers keep dying"):
            numbered_blocks(client, 1).reduce(deadly)
        wait_until(lambda: len(client.nthreads()) == 1, 10)


def _slow_span(table, start):
    time.sleep(0.2)
    return start, len(table)


def test_with_no_worker_left_the_fit_stops_and_can_resume(expected, tmp_path):
    def leave():
        client.cluster.scale(0)
        wait_until(lambda: not client.nthreads())

    whole, resumed, folder = Recorder(), Recorder(), str(tmp_path / "checkpoints")
    with threaded_cluster(1) as client, pytest.raises(ClusterError, match="no worker for 4 s"):
        fit_on(ClusterExecutor(client, 4), ROWS, Recorder({3: leave}), folder)
    fit_on(ThreadExecutor(1), ROWS, whole)
    assert bits(fit_on(ThreadExecutor(1), ROWS, resumed, folder)) == expected
    assert resumed.steps == whole.steps - 3


def test_with_the_scheduler_gone_the_fit_stops():
    def stop():
        client.cluster.sync(client.cluster.scheduler.close)

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),  # Or closing takes 30 s.
        threaded_cluster(1) as client,
        pytest.raises(ClusterError, match=r"scheduler .*is gone"),
    ):
        fit_on(ClusterExecutor(client, 4), ROWS, Recorder({2: stop}))


def test_an_error_on_a_worker_arrives_as_itself(client):
    table = ROWS.set_column(3, "y", pa.array(["many"] * len(ROWS)))
    with pytest.raises(InputError) as here:
        fit_on(ThreadExecutor(1), table)
    with pytest.raises(InputError) as there:
        fit_on(ClusterExecutor(client), table)
    assert str(there.value) == str(here.value)


def test_dasks_logs_do_not_reach_the_root_logger(client, caplog):
    with caplog.at_level(logging.INFO):
        with connect(client.scheduler.address) as second:
            assert second.submit(abs, -1).result() == 1
            assert not [it for it in caplog.records if it.name.startswith("distributed")]
        logging.getLogger("distributed.scheduler").warning("heard again")
    assert "heard again" in caplog.text
