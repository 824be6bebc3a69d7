"""The memory plan, and requests that cannot be met."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from itl_dist._util.errors import InputError
from itl_dist.executors import blocks, cache, memory
from itl_dist.executors.base import add_siblings, add_up
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.memory import Footprint, Plan, WorkerResources, free_disk, within_memory
from itl_dist.executors.objective import Sums
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.training import limits
from itl_dist.workflows.config.file import Config
from tests.fixtures.cluster import Recorder, bits, fit_on, sloped_rows, wait_until

GB = 10**9
ROWS = sloped_rows(20_000)


@pytest.fixture(scope="module")
def expected():
    return bits(fit_on(ThreadExecutor(1), ROWS))


@pytest.mark.parametrize(
    ("room", "disk", "words", "reads_again"),
    [
        (GB, 0, "cached in memory$", False),
        (1_500_000, 0, "cached in memory, with the dense ones recomputed", False),
        (0, GB, "mapped from disk", False),
        (0, 700_000, "recomputed from the source", True),
        (0, 0, "recomputed from the source", True),
    ],
)
def test_every_plan_gives_the_same_bits(
    expected, monkeypatch, tmp_path, room, disk, words, reads_again
):
    monkeypatch.setattr(cache, "_MEMORY", cache.ByteBudget())
    monkeypatch.setattr(cache, "_DISK", cache.ByteBudget())
    monkeypatch.setattr(memory, "_in_use", lambda *_: 6 * GB - room)
    built, build = [], blocks.Block.build
    monkeypatch.setattr(
        blocks.Block, "build", lambda rows, *rest: built.append(len(rows)) or build(rows, *rest)
    )
    monitor = Recorder()
    model = fit_on(
        ThreadExecutor(2, WorkerResources(2, 10 * GB, disk, str(tmp_path))), ROWS, monitor
    )
    assert re.search(words, next(it for it in monitor.lines if "Memory plan" in it))
    assert (built.count(10_000) > 2) == reads_again
    assert bits(model) == expected
    assert not list(tmp_path.iterdir())


def test_a_disk_that_fails_costs_only_time(expected, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_CACHE_SHARE", 0)
    means = WorkerResources(1, GB, GB, str(tmp_path / "removed"))
    assert bits(fit_on(ThreadExecutor(1, means), ROWS)) == expected


def test_the_workers_free_their_blocks_after_a_fit(client, monkeypatch):
    monkeypatch.setattr(cache, "_MEMORY", budget := cache.ByteBudget())
    empty = []
    monitor = Recorder({2: lambda: empty.append(budget.reserve(monitor, 0, 0))})
    fit_on(ClusterExecutor(client), ROWS, monitor)
    assert empty == [False]
    wait_until(lambda: budget.reserve(monitor, 0, 0), 30)


def test_a_byte_budget_frees_the_bytes_of_dead_blocks():
    budget, first, second = cache.ByteBudget(), Recorder(), Recorder()
    assert budget.reserve(first, 60, 100)
    assert not budget.reserve(second, 60, 100)
    del first
    assert budget.reserve(second, 60, 100)


def test_a_spill_file_returns_what_it_was_given(tmp_path):
    spill_file, rng = cache.SpillFile(str(tmp_path)), np.random.default_rng(0)
    given = [
        (rng.random((3, n)), rng.integers(0, 9, (trees, n), np.uint16), rng.random((n, width)))
        for n, trees, width in [(1, 0, 0), (7, 3, 0), (1000, 0, 2), (513, 5, 1)]
    ]
    for arrays, fetch in zip(given, [spill_file.keep(it) for it in given], strict=True):
        for array, found in zip(arrays, fetch(), strict=True):
            np.testing.assert_array_equal(found, array, strict=True)


@pytest.mark.parametrize("rows", [10**6, 3 * 10**7, 10**9, 10**10])
def test_the_plan_stays_under_the_spill_threshold_for_any_rows(rows):
    basis = fit_on(ThreadExecutor(1), ROWS[:200]).kernel.basis
    lengths = [stop - start for start, stop in blocks.boundaries(rows, 20)]
    footprint, worker = Footprint.of(lengths, 23, basis), WorkerResources(1, 2 * GB, 50 * GB, "")
    plan = Plan.of(footprint, [worker, worker])
    assert plan.place == {10**6: "memory", 3 * 10**7: "disk"}.get(rows, "source")
    assert memory.LIBRARIES + footprint.working + plan.allowance(worker).memory <= 1.2 * GB


def test_a_small_worker_is_told_a_size_that_fits():
    footprint = Footprint(10**8, 128, 152, 216, 200_000_000)
    with pytest.raises(InputError, match=r"1 GB of memory is too small.*1\.4 GB, or fewer threads"):
        Plan.of(footprint, [WorkerResources(4, GB, GB, "")])
    assert Plan.of(footprint, [WorkerResources(4, 1_400_000_000, 20 * GB, "")]).place == "disk"


def test_a_worker_uses_the_threads_that_it_has_memory_for():
    worker = WorkerResources(16, 2 * GB, 20 * GB, "")
    # Of the 1.3 GB below the pause, blocks take 0.2 a thread, and jobs 0.1 a thread and 0.1 more.
    for count, threads in [(128, 6), (2, 10)]:
        footprint = Footprint(10**8, count, 152, 216, 199_000_000, job=99_000_000)
        assert within_memory(footprint, worker).threads == threads


def test_a_pass_holds_few_gradients_and_adds_them_in_one_order():
    rng = np.random.default_rng(0)
    nodes = [((0, k), Sums(1, 0, rng.normal(size=9).astype("f4"), 0)) for k in range(100)]
    assert max(len(add_siblings(nodes[:k])) for k in range(101)) <= 6
    total = add_up(nodes)
    assert total.weight == 100
    np.testing.assert_allclose(total.gradient, sum(it.gradient for _, it in nodes), atol=1e-4)
    shuffled = [nodes[k] for k in rng.permutation(100)]
    parts = [*add_siblings(shuffled[:70]).items(), *add_siblings(shuffled[70:]).items()]
    np.testing.assert_array_equal(add_up(parts).gradient, total.gradient)


@pytest.mark.parametrize(
    ("asked", "message", "setting"),
    [
        ({"n_centers": 2000}, r"n_centers=2,000 would need 192 MB.*n_centers=(\d+)", "n_centers"),
        ({"n_centers": 10**6, "basis": "fourier"}, r"48 TB.*n_centers=(\d+)", "n_centers"),
        ({"n_trees": 9000, "n_leaves": 100}, r"n_trees=9,000 with .*n_trees=(\d+)", "n_trees"),
        ({"basis": "exact"}, r"3,000 rows would need 432 MB.*at most (\d+) rows", None),
    ],
)
def test_an_impossible_size_is_refused_with_one_that_fits(monkeypatch, asked, message, setting):
    monkeypatch.setattr(limits, "machine_memory", lambda: 2_000_000)
    monitor = Recorder()
    with pytest.raises(InputError, match=message) as refusal:
        fit_on(ThreadExecutor(1), ROWS[:3000], monitor, **asked)
    assert monitor.steps == 0
    fits = int(re.search(message, str(refusal.value))[1])
    rows, asked = (ROWS[:3000], asked | {setting: fits}) if setting else (ROWS[:fits], asked)
    assert fit_on(ThreadExecutor(1), rows, **asked).summary["rows"] == len(rows)


def test_more_centres_than_rows_are_reduced_with_a_notice():
    monitor = Recorder()
    model = fit_on(ThreadExecutor(1), ROWS[:60], monitor, kernel="laplace", n_centers=512_000)
    assert monitor.said("n_centers=512,000 is more than the 60 rows")
    assert model.kernel.basis.size == model.summary["chosen"]["n_centers"] == 60


@pytest.mark.parametrize("limit", ["lots", "2", "-1GB", "10MB", "", "nan"])
def test_a_bad_memory_limit_is_named(limit):
    with pytest.raises(InputError, match=f"cluster.memory_limit: '{limit}' is"):
        Config.read(None, cluster={"memory_limit": limit})


@pytest.mark.parametrize(("kind", "room"), [("ext4", 800), ("tmpfs", 0), ("ramfs", 0)])
def test_a_folder_offers_most_of_its_disk_unless_it_is_memory(tmp_path, monkeypatch, kind, room):
    mounts = {"/": "xfs", str(tmp_path.resolve()): kind, str(tmp_path / "other"): "tmpfs"}
    listed = [SimpleNamespace(mountpoint=path, fstype=it) for path, it in mounts.items()]
    monkeypatch.setattr("psutil.disk_partitions", lambda _: listed)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    assert free_disk(str(tmp_path)) == room
