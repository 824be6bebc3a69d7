"""The workers' side of a round: each job boosts trees on the loss's gradient in one region."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.products import product
from itl_dist.executors.base import GrowingBlockSet
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.growing import RowRange
from itl_dist.executors.objective import Query, row_gradients
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.training import defaults
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.builders.trees import SpreadPart, TreePart
from itl_dist.training.rounds.regions import Regions

Drawn = tuple[Array, Array, Array]
"""Some rows' bins, their targets for each booster, and their weights."""


@record("grown_trees")
class GrownTrees:
    """Trees, the value that boosting gave each leaf, and how late each split came, from 0 to 1."""

    basis: PartitionBasis
    values: Annotated[Array, "leaf"]
    ranks: Annotated[Array, "split"]


@dataclass(frozen=True)
class Booster:
    """A number of trees, and their leaves over all regions. `Grower.boost` explains the flag."""

    trees: int
    leaves: int
    free_only: bool = False

    @classmethod
    def of(cls, part: TreePart, size: float = 1.0) -> "Booster":
        """A round's trees for a part, with this share of the most leaves that they may have."""
        trees, leaves = part.n_trees or 1, int(size * (part.n_leaves or 2))
        if isinstance(part, SpreadPart):  # The spread is noisier than the height, and matters less.
            # A tilt raises some levels and lowers others, so it cannot follow a constrained field.
            return cls(max(trees // 5, 1), leaves // 6, free_only=True)
        return cls(trees, leaves)


@dataclass(frozen=True)
class TreeJobs:
    """``to_targets`` (r, k) turns a row's gradient in ΦW into the target of each of k boosters."""

    grower: Grower
    regions: Regions
    rows: RowRange
    boosters: Sequence[Booster]
    to_targets: Array
    leaf_rows: int

    def run(self, blocks: GrowingBlockSet, query: Query) -> tuple[GrownTrees, ...]:
        """Each booster's trees, for the gradient at ``query``."""
        jobs = [
            (functools.partial(self._draw, query, region), self._grow)
            for region in range(len(self.regions))
        ]
        by_booster = zip(*blocks.gather(jobs), strict=True)
        return tuple(GrownTrees(*self.regions.join(grown)) for grown in by_booster)

    def _draw(self, query: Query, region: int, block: Chunked) -> list[Drawn]:
        selected, binned = [], []
        for chunk, span in self.rows.of(block):
            X = chunk.inputs()[span]
            inside = self.regions.rows_in(region, X, self.grower.bins)
            selected.append((chunk, span.start + inside))
            binned.append(self.grower.bins(X[inside]))
        return [
            (bins, product(gradient, self.to_targets).astype(np.float32), weight)
            for bins, (weight, gradient) in zip(binned, row_gradients(selected, query), strict=True)
        ]

    def _grow(self, drawn: list[Drawn], threads: int) -> list[tuple[PartitionBasis, Array]]:
        if sum(len(bins) for bins, _, _ in drawn) < 2 * self.leaf_rows:
            return [self.grower.partition_and_values(None)] * len(self.boosters)
        bins, targets, weight = map(np.concatenate, zip(*drawn, strict=True))
        targets = np.ascontiguousarray(targets.T)
        grower = replace(self.grower.restarted(), threads=threads)
        data, grown = grower.binned_dataset(bins, targets[0], weight).construct(), []
        for booster, target in zip(self.boosters, targets, strict=True):
            data.set_label(target)
            boosted = grower.boost(
                data,
                booster.trees,
                num_leaves=max(booster.leaves // len(self.regions), 2),
                learning_rate=min(defaults.ROUND_STEP / booster.trees, 0.4),
                min_data_in_leaf=self.leaf_rows,
                boost_from_average=False,
                feature_fraction=float(np.clip(8 / len(grower.fields), 0.7, 1)),
                free_only=booster.free_only,
            )
            grown.append(grower.partition_and_values(boosted))
        return grown
