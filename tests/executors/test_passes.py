"""What a pass asks of the driver and of the scheduler."""

import asyncio
import threading
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from distributed import Client

from itl_dist.executors import calls
from itl_dist.executors.base import add_up
from itl_dist.executors.share import Share
from tests.fixtures.cluster import first_inputs, numbered_blocks, threaded_cluster, wait_until


@dataclass(frozen=True)
class Bracketed:
    """A sum that shows the order of its additions."""

    text: str

    def __add__(self, other):
        return Bracketed(f"({self.text}+{other.text})")


def test_one_sum_reaches_the_driver_in_the_fixed_order_from_scattered_shares(monkeypatch):
    async def recorded(*arguments, call=calls.call):
        replies.append(await call(*arguments))
        return replies[-1]

    def operation(block):
        return Bracketed(str(*first_inputs(block)))

    expected, replies = add_up(((0, k), Bracketed(str(k))) for k in range(27)), []
    monkeypatch.setattr(calls, "call", recorded)
    with threaded_cluster(7, 2) as client:
        blocks = numbered_blocks(client, 27)
        client.sync(client.cluster.workers[3].close)
        assert blocks.reduce(operation) == expected
        assert any(np.diff(it).max() > 1 for it in blocks.assignment.current().shares.values())
        replies.clear()
        assert blocks.reduce(operation) == expected
        assert replies == [expected]


def test_passes_and_jobs_do_not_wait_for_the_scheduler(client, monkeypatch):
    async def stalled(**_):
        asked.set()
        await answer.wait()
        return scheduler.identity(n_workers=-1)

    blocks, scheduler = numbered_blocks(client, 4), client.cluster.scheduler
    asked, answer, tasks = threading.Event(), asyncio.Event(), scheduler.n_tasks
    monkeypatch.setitem(scheduler.handlers, "identity", stalled)
    try:
        assert asked.wait(30)
        assert blocks.reduce(first_inputs) == [0, 1, 2, 3]
        assert blocks.gather([(first_inputs, lambda drawn, _: sum(drawn))]) == [6]
        assert scheduler.n_tasks == tasks
    finally:
        client.loop.add_callback(answer.set)


def test_a_driver_that_cannot_reach_the_workers_calls_through_the_scheduler(client):
    def fail(block):
        raise FileNotFoundError("rows.parquet")

    with Client(client.scheduler.address, set_as_default=False) as driver:
        pool, scheduler = driver.rpc, driver.scheduler.address

        async def connect(address, connect=pool.connect):
            if address != scheduler:
                raise ConnectionRefusedError
            return await connect(address)

        pool.connect = connect
        blocks = numbered_blocks(driver, 4)
        assert blocks.reduce(first_inputs) == [0, 1, 2, 3]
        assert blocks.gather([(first_inputs, lambda drawn, _: sum(drawn))]) == [6]
        with pytest.raises(FileNotFoundError, match=r"rows\.parquet"):
            blocks.reduce(fail)


def test_the_workers_free_the_blocks_of_a_driver_that_goes_without_a_word():
    def shares():
        plugins = client.cluster.workers[0].plugins
        return [it for it in list(plugins.values()) if isinstance(it, Share)]

    with threaded_cluster(1) as client:
        driver = Client(client.scheduler.address, set_as_default=False, timeout=1)
        blocks = numbered_blocks(driver, 2)
        assert blocks.reduce(first_inputs) == [0, 1]
        [held] = [weakref.ref(share._blocks[0]) for share in shares()]
        client.loop.add_callback(client.cluster.scheduler.client_comms[driver.id].comm.abort)
        wait_until(lambda: not shares() and held() is None, 30)
        driver.close()
