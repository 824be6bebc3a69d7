"""The input bases that settled settings describe, built on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from itl_dist.bases.base import Basis, SumBasis
from itl_dist.bases.dense import FourierBasis, LinearBasis, NystromBasis
from itl_dist.bases.embedding import Embedding, Scaling
from itl_dist.bases.partition import Bins
from itl_dist.columns import Field
from itl_dist.fitting.job import thread_count
from itl_dist.fitting.ridge import learn_metric, typical_distance
from itl_dist.fitting.trees import Grower
from itl_dist.kernels import Kernel
from itl_dist.records import Array
from itl_dist.rows import Rows
from itl_dist.settings import TREE_KERNELS, Settings, kernel_names
from itl_dist.tasks import Task

RIDGE_ROWS = 10_000
RIDGE_CENTERS = 384
EMBEDDING_ROWS = 50_000


def part_names(settings: Settings) -> list[str]:
    """The kernel's parts in the order of the basis, which has the sparse ones first."""
    return sorted(kernel_names(settings.kernel or ""), key=lambda name: name not in TREE_KERNELS)


@dataclass(frozen=True)
class Designer:
    """Builds each part of the kernel from the same rows."""

    rows: Rows
    fields: Sequence[Field]
    task: Task
    settings: Settings
    seed: int

    def basis(self) -> SumBasis:
        """The sum of the parts that the settings name."""
        dtype = "float64" if self.settings.basis == "exact" else "float32"
        return SumBasis(tuple(map(self._part, part_names(self.settings))), dtype)

    @cached_property
    def target(self) -> Array:
        """The target as the loss sees it."""
        return self.task.encode(self.rows.y)[0]

    @cached_property
    def embedding(self) -> Embedding:
        """The rows' coordinates, under the settings' metric."""
        rows, metric = self.rows[:EMBEDDING_ROWS], self.settings.metric or "standard"
        scaling = "rank" if metric == "learned" else metric
        embedding = Embedding.learn(rows.X, rows.weight, self.fields, scaling)
        if metric != "learned":
            return embedding
        rows, target = rows[:RIDGE_ROWS], self.target[:RIDGE_ROWS]
        found = learn_metric(embedding(rows.X), target, rows.weight, RIDGE_CENTERS)
        return embedding.with_metric(found)

    @cached_property
    def grower(self) -> Grower:
        """Grows trees on these rows' bins."""
        bins = Bins.learn(self.rows.X[:200_000], self.fields, 255)
        # OpenMP threads spin while they wait, which on a busy machine swamps small trees.
        threads = thread_count(self.settings.n_jobs) if len(self.rows) > 100_000 else 1
        return Grower(bins, self.fields, threads, self.seed)

    def _part(self, name: str) -> Basis:
        if name in TREE_KERNELS:
            return self.grower.partition(self._location if name == "partition" else self._spread())
        if name == "linear":
            rows = self.rows[:EMBEDDING_ROWS]
            scaling: Scaling = "raw" if self.settings.metric == "raw" else "standard"
            embedding = Embedding.learn(rows.X, rows.weight, self.fields, scaling)
            return LinearBasis(embedding, embedding(rows.X[:1]).shape[1])
        count = len(self.rows) if self.settings.basis == "exact" else self.settings.n_centers or 1
        points = self.embedding(self.rows.X[: max(4 * count, 400)])
        kernel = Kernel(name, self.settings.bandwidth or typical_distance(points))
        if self.settings.basis == "fourier":
            rng = np.random.default_rng(self.seed)
            return FourierBasis.draw(self.embedding, kernel, (points.shape[1], count), rng)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        return NystromBasis(self.embedding, kernel, points[distinct[:count]])

    @cached_property
    def _data(self) -> Any:
        binary = self.task.tree_objective == "binary"
        return self.grower.dataset(
            self.rows.X, self.target > 0 if binary else self.target, self.rows.weight
        )

    @cached_property
    def _location(self) -> Any:
        return self.grower.boost(
            self._data,
            self.settings.n_trees or 1,
            objective=self.task.tree_objective,
            num_leaves=self.settings.n_leaves,
            learning_rate=0.1,
            feature_fraction=0.7,
            min_data_in_leaf=5,
        )

    def _spread(self) -> Any:
        residual = np.abs(self.target - self._location.predict(self.grower.bins(self.rows.X)))
        data = self.grower.dataset(self.rows.X, residual, self.rows.weight)
        return self.grower.boost(data, 16, num_leaves=31, learning_rate=0.2, feature_fraction=0.7)
