"""Where jobs run, and what goes on beside them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from distributed import get_worker

from itl_dist._util.errors import ClusterError
from itl_dist.executors.placement import Placement
from tests.fixtures.cluster import first_inputs, numbered_blocks, threaded_cluster, wait_until

BLOCKS = list(range(6))


def report(drawn, threads):
    return drawn, threads, get_worker().address


@contextmanager
def long_job(blocks, folder):
    """Yield the address of a job that runs from a second thread until the block ends."""

    def work(drawn, threads):
        (folder / "new").write_text(get_worker().address)
        (folder / "new").replace(folder / "started")
        wait_until((folder / "finish").exists)
        return report(drawn, threads)

    with ThreadPoolExecutor(1) as second:
        result = second.submit(blocks.gather, [(first_inputs, work)], features=False)
        try:
            wait_until((folder / "started").exists)
            yield (folder / "started").read_text(), result
        finally:
            (folder / "finish").touch()


def test_jobs_and_passes_go_on_beside_a_long_job(client, tmp_path):
    blocks = numbered_blocks(client, 6)
    with long_job(blocks, tmp_path) as (address, result):
        [other] = set(client.nthreads()) - {address}
        assert blocks.reduce(first_inputs) == BLOCKS
        assert blocks.gather([(first_inputs, report)] * 4) == [(BLOCKS, 1, other)] * 4
    assert result.result() == [(BLOCKS, 1, address)]
    blocks.release()
    with pytest.raises(ClusterError, match="released"):
        blocks.gather([(first_inputs, report)], features=False)


@pytest.mark.parametrize("its_worker", [True, False])
def test_both_threads_survive_the_loss_of_a_worker(tmp_path, its_worker):
    with threaded_cluster(2) as client:
        blocks = numbered_blocks(client, 6)
        with long_job(blocks, tmp_path) as (address, result):
            workers = client.cluster.workers.values()
            survivor, lost = sorted(workers, key=lambda it: (it.address == address) == its_worker)
            expected = [(BLOCKS, 1, survivor.address)]
            client.sync(lost.close, executor_wait=False)
            assert blocks.gather([(first_inputs, report)] * 2) == expected * 2
        assert result.result() == expected


def test_jobs_share_the_free_threads_and_never_starve():
    def take(count, idle=True):
        slots = placement.take({"a": 8, "b": 4}, count, idle)
        taken.extend(slots)
        return sorted((slot.address, slot.threads) for slot in slots)

    placement, taken = Placement(), []
    assert take(1) == [("a", 8)]
    assert take(2) == [("b", 2)] * 2
    assert take(1, idle=False) == []
    assert take(1) == [("a", 4)]
    while taken:
        placement.free(taken.pop())
    assert take(20) == [("a", 1)] * 8 + [("b", 1)] * 4
    assert take(20) == [("a", 1)]
