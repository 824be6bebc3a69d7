"""The input bases that settled settings describe, built on a sample of the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.data.columns import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import Basis, SumBasis
from itl_dist.model.bases.category import CategoryBasis
from itl_dist.model.bases.dense import FourierBasis, LinearBasis, NystromBasis
from itl_dist.model.bases.embedding import Embedding, Scaling
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.kernels import Kernel
from itl_dist.model.tasks import Task
from itl_dist.training.builders.forest import grow_partitions
from itl_dist.training.builders.ridge import learn_metric, typical_distance
from itl_dist.training.settings import SPARSE_KERNELS, TREE_KERNELS, Settings, kernel_names

T = TypeVar("T")

RIDGE_ROWS = 8000
RIDGE_CENTERS = 320
EMBEDDING_ROWS = 50_000


def part_names(settings: Settings) -> list[str]:
    """The kernel's parts in the order of the basis, which has the sparse ones first."""
    return sorted(kernel_names(settings.kernel or ""), key=lambda name: name not in SPARSE_KERNELS)


@dataclass(frozen=True)
class BasisBuilder:
    """Builds bases from one set of rows, and keeps the parts that other settings can reuse.

    With ``held`` rows, trees stop growing once they no longer help on those.
    """

    rows: Rows
    fields: Sequence[Field]
    task: Task
    seed: int
    held: Rows | None = None
    clock: TimeBudget = field(default_factory=TimeBudget)
    _built: dict[tuple[Any, ...], Any] = field(default_factory=dict)

    def basis(self, settings: Settings) -> SumBasis:
        """The sum of the parts that the settings name."""
        parts = tuple(self._part(name, settings) for name in part_names(settings))
        return SumBasis(parts, "float64" if settings.basis == "exact" else "float32")

    @cached_property
    def target(self) -> Array:
        """The target as the loss sees it."""
        return self.task.encode(self.rows.y)[0]

    def embedding(self, metric: str) -> Embedding:
        """The rows' coordinates under a metric."""
        return self._once((metric,), lambda: self._embedding(metric))

    def _once(self, key: tuple[Any, ...], build: Callable[[], T]) -> T:
        if key not in self._built:
            self._built[key] = build()
        return cast(T, self._built[key])

    def _embedding(self, metric: str) -> Embedding:
        if metric != "learned":
            rows = self.rows[:EMBEDDING_ROWS]
            return Embedding.learn(rows.X, rows.weight, self.fields, cast(Scaling, metric))
        rows, plain = self.rows[:RIDGE_ROWS], self.embedding("rank")
        target = self.target[:RIDGE_ROWS]
        return plain.with_metric(learn_metric(plain(rows.X), target, rows.weight, RIDGE_CENTERS))

    def _part(self, name: str, settings: Settings) -> Basis:
        if name in TREE_KERNELS:
            key = "trees", settings.n_leaves, settings.trend_steps
            return self._once(key, lambda: self._trees(settings))[name]
        if name == "category":
            return CategoryBasis.learn(self.rows.X, self.fields)
        if name == "linear":
            return self._linear(settings)
        shape = settings.metric, settings.bandwidth, settings.basis, settings.n_centers
        return self._once((name, *shape), lambda: self._smooth(name, settings))

    def _trees(self, settings: Settings) -> dict[str, PartitionBasis]:
        return grow_partitions(
            self.rows, self.held, self.fields, self.task, settings, self.seed, self.clock
        )

    def _linear(self, settings: Settings) -> Basis:
        # A line on a bent scale is an exponential on the target's, unless long tails bend too.
        bent = self.task.bends_target and settings.metric in ("rank", "learned")
        plain = "raw" if settings.metric == "raw" else "standard"
        embedding = self.embedding("log" if bent else plain)
        return LinearBasis(embedding, embedding(self.rows.X[:1]).shape[1])

    def _smooth(self, name: str, settings: Settings) -> Basis:
        count = len(self.rows) if settings.basis == "exact" else settings.n_centers or 1
        embedding = self.embedding(settings.metric or ("raw" if name == "chi2" else "standard"))
        points = embedding(self.rows.X[: max(4 * count, 400)])
        kernel = Kernel(name, settings.bandwidth or typical_distance(points))
        if settings.basis == "fourier":
            rng = np.random.default_rng(self.seed)
            return FourierBasis.draw(embedding, kernel, (points.shape[1], count), rng)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        return NystromBasis(embedding, kernel, points[distinct[:count]])
