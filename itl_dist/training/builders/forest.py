"""Which trees make the partition kernels: some follow the target, and some its spread."""

from collections.abc import Sequence

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map, thread_count
from itl_dist.data.columns import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.partition import Bins, PartitionBasis
from itl_dist.model.tasks import Task
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.settings import Settings, kernel_names

TREE_ROWS = 600_000
BINS = 255
SPREAD_TREES = 16


def usual_leaves(rows: int) -> int:
    """The size of tree that tuning starts from."""
    return 1023 if rows >= TREE_ROWS else max(4, int(rows**0.5 / 2))


def most_trees(rows: int) -> int:
    """The number of trees, unless the user or held-out rows say otherwise.

    On many rows, the cost of each pass counts for more, and large trees need less company.
    """
    return 32 if rows < 1000 else 128 if 5000 <= rows < TREE_ROWS else 64


def grow_partitions(
    rows: Rows,
    held: Rows | None,
    fields: Sequence[Field],
    task: Task,
    settings: Settings,
    seed: int,
    clock: TimeBudget,
) -> dict[str, PartitionBasis]:
    """The bases called "partition" and, if the settings name it, "spread"."""
    rows, binary = rows[:TREE_ROWS], task.tree_objective == "binary"
    timed = [
        it.trend or (it.column == str(settings.time_column) and not it.period) for it in fields
    ]
    counts = [settings.trend_steps + 1 if settings.trend_steps and it else BINS for it in timed]
    # OpenMP threads spin while they wait, which on a busy machine swamps small trees.
    threads = thread_count(settings.n_jobs) if len(rows) > 30_000 else 1
    grower = Grower(Bins.learn(rows.X[:200_000], fields, counts), fields, threads, seed, clock)

    def labels(rows: Rows) -> Rows:
        target = task.encode(rows.y)[0]
        return Rows(rows.X, target > 0 if binary else target, rows.weight)

    rows, leaves = labels(rows), settings.n_leaves or usual_leaves(len(rows))
    data = grower.dataset(rows)
    booster = grower.boost(
        data,
        settings.n_trees or most_trees(len(rows)),
        None if held is None or settings.n_trees else grower.dataset(labels(held), data),
        objective=task.tree_objective,
        num_leaves=leaves,
        # Larger trees take smaller steps, and so come closer to a forest.
        learning_rate=0.1 * min(1.0, 1.2 * usual_leaves(len(rows)) / leaves),
        min_data_in_leaf=5,
    )
    found = {"partition": grower.partition(booster)}
    if "spread" in kernel_names(settings.kernel or ""):
        data.set_label(np.abs(rows.y - grower.fitted(booster)))
        leaves = max(4, int(len(rows) ** 0.5 / 6))
        booster = grower.boost(data, SPREAD_TREES, num_leaves=leaves, learning_rate=0.2)
        found["spread"] = grower.partition(booster)
    return found


def quick_residuals(
    rows: Rows,
    held: Rows,
    fields: Sequence[Field],
    variants: Sequence[Task],
    seed: int,
    threads: int,
) -> list[Array]:
    """For each variant's target, the residuals of a small boosted model on the held rows."""
    grower = Grower(Bins.learn(rows.X, fields, [BINS] * len(fields)), fields, 1, seed)

    def residuals(task: Task) -> Array:
        data = grower.dataset(Rows(rows.X, task.encode(rows.y)[0], rows.weight))
        validation_rows = Rows(held.X, task.encode(held.y)[0], held.weight)
        booster = grower.boost(
            data, 64, grower.dataset(validation_rows, data), num_leaves=31, learning_rate=0.15
        )
        return validation_rows.y - booster.predict(grower.bins(held.X), num_threads=1)

    return list(ordered_map(residuals, variants, threads))
