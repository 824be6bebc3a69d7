"""The parts made of boosted trees: some follow the target, and some its spread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist._util.threads import fair_share
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.partition import Bins, PartitionBasis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext, MemoryNeed, Part
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.builders.trend import detrended

_BYTES_A_COEFFICIENT = 48 * 4  # Some 48 copies, of which L-BFGS holds 16.
_BYTES_A_SPLIT = 200


@dataclass(frozen=True, eq=False)
class _Boosted:
    """Trees of the target, their residuals, and what is needed to boost again on the same rows."""

    partition: PartitionBasis
    residuals: Array
    grower: Grower
    data: Any
    booster: Any


@dataclass(frozen=True, kw_only=True)
class TreePart(Part):
    """The sizes of the trees that are boosted on the target, which both tree parts start from."""

    sparse: ClassVar[bool] = True
    n_trees: int | None = None
    n_leaves: int | None = None
    trend_steps: int | None = None

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return rows >= defaults.FEWEST_TREE_ROWS

    def with_defaults(self, rows: int, by_time: bool) -> Self:
        return replace(
            self,
            n_leaves=self.n_leaves or defaults.round_leaves(rows),
            trend_steps=self.trend_steps or (defaults.TREND_STEPS if by_time else None),
        )

    def bins(self, context: BuildContext) -> Bins:
        """The bins between which trees may split."""
        steps = self.trend_steps and self.trend_steps + 1
        most = (
            defaults.bins(len(context.rows), len(context.fields))
            if context.screens
            else defaults.BINS
        )
        counts = [
            (steps or defaults.TIME_BINS) if field.trend else most for field in context.fields
        ]
        X = context.rows.X[: defaults.BINNED_ROWS]
        return context.cached(("bins", steps), lambda: Bins.learn(X, context.fields, counts))

    def _boosted(self, context: BuildContext) -> _Boosted:
        sizes = self.n_leaves, self.trend_steps
        found = context.cached(("trees", self.n_trees, *sizes), lambda: self._boost(context))
        # Asked for as many trees as early stopping left, boosting would grow the same again.
        return context.cached(("trees", len(found.partition.leaf_counts), *sizes), lambda: found)

    def _boost(self, context: BuildContext) -> _Boosted:
        task, labels = context.task, context.task.tree_objective != "regression"
        rows = _with_labels(context, context.rows[: defaults.tree_rows(len(context.fields))])
        # OpenMP threads spin while they wait, which on a busy machine swamps small trees.
        threads = fair_share(context.threads) if len(rows) > 30_000 else 1
        grower = Grower(self.bins(context), context.fields, threads, context.seed, context.budget)
        data, validation = grower.dataset(rows), None
        if context.validation is not None and not self.n_trees:
            validation = grower.dataset(_with_labels(context, context.validation), data)
        share = context.row_share * len(rows) / len(context.rows)
        leaves = max(round((self.n_leaves or defaults.leaves(len(rows))) * share), 2)
        if task.tree_outputs > 1:
            leaves = min(
                leaves, defaults.leaves_for_outputs(most_trees(context), task.tree_outputs)
            )
        # Larger trees take smaller steps, and so come closer to a forest. Few take longer ones.
        rate = 0.1 * min(1.0, 1.2 * defaults.leaves(len(rows)) / leaves)
        steps = -(-most_trees(context) // task.tree_outputs)
        rate = rate if steps >= 30 else min(defaults.ROUND_STEP / steps, 0.5 if labels else 3)
        booster = grower.boost(
            data,
            -(-self.n_trees // task.tree_outputs) if self.n_trees else steps,
            validation,
            objective=task.tree_objective,
            num_class=task.tree_outputs,
            num_leaves=leaves,
            learning_rate=rate,
            min_data_in_leaf=5,
            lambda_l2=defaults.LABEL_RIDGE * labels,
        )
        residuals = _residuals(rows.y, grower.fitted(booster))
        return _Boosted(grower.partition(booster), residuals, grower, data, booster)


@dataclass(frozen=True, kw_only=True)
class PartitionPart(TreePart):
    """Trees that are boosted on the target."""

    level_weight: float = 1.0

    def build(self, context: BuildContext) -> PartitionBasis:
        return self._boosted(context).partition

    def explained(self, context: BuildContext, validation: Rows) -> float:
        """The share of the variance of some held-out rows that these trees explain."""
        boosted, rows = self._boosted(context), _with_labels(context, validation)
        answers = boosted.booster.predict(boosted.grower.bins(rows.X), num_threads=1)
        error, deviation = (
            weighted.mean_and_deviation(values, rows.weight)[1]
            for values in (rows.y - answers, rows.y.astype(float))
        )
        return 1 - (error / deviation) ** 2 if deviation else 0.0

    def memory_needs(self, sample_rows: int, total_rows: int, rank: int) -> Iterator[MemoryNeed]:
        trees, leaves = self.n_trees or defaults.most_trees(sample_rows), self.n_leaves or 2
        tree = min(leaves, sample_rows) * (rank * _BYTES_A_COEFFICIENT + _BYTES_A_SPLIT)
        tree += 2 * min(sample_rows, 2 * defaults.TUNING_ROWS)  # Two trials' leaves, at a time.
        what = f"n_trees={trees:,} with n_leaves={leaves:,}"
        yield MemoryNeed(what, trees, lambda count: count * tree, "n_trees={} would fit")


@dataclass(frozen=True, kw_only=True)
class SpreadPart(TreePart):
    """Trees that are boosted on the size of what the target's trees leave unexplained."""

    weight_is_tuned: ClassVar[bool] = False
    weight: float = 0.12
    level_weight: float = 6.0

    def build(self, context: BuildContext) -> PartitionBasis:
        boosted = self._boosted(context)
        return context.cached(("spread", boosted), lambda: _spread_trees(boosted, context))


def most_trees(context: BuildContext) -> int:
    """The limit for early stopping."""
    most = defaults.most_trees(min(len(context.rows), defaults.tree_rows(len(context.fields))))
    most = defaults.trees_for_outputs(most, context.task.tree_outputs)
    return min(most, context.most_trees or most)


def _spread_trees(boosted: _Boosted, context: BuildContext) -> PartitionBasis:
    trees = int(min(defaults.SPREAD_TREES, (context.most_trees or 1e9) // 5))
    boosted.data.set_label(np.abs(boosted.residuals))
    leaves = defaults.spread_leaves(len(boosted.residuals))
    return boosted.grower.partition(
        boosted.grower.boost(
            boosted.data, trees, num_leaves=leaves, learning_rate=min(3.2 / trees, 0.4)
        )
    )


def _residuals(labels: Array, fitted: Array) -> Array:
    """Where the trees give a probability for each class, what that of the true one lacks."""
    return labels - fitted if fitted.ndim == 1 else 1 - fitted[range(len(labels)), labels]


def _with_labels(context: BuildContext, rows: Rows) -> Rows:
    plain = context.task.tree_objective == "regression"
    labels = detrended(context, rows) if plain else context.task.tree_targets(rows.y)
    return Rows(rows.X, labels, rows.weight)
