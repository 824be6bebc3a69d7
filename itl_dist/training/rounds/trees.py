"""The driver's side of a round of trees: what they follow, and how much of them is kept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.executors.blocks import Chunk, in_memory, row_matrix
from itl_dist.executors.growing import RowRange
from itl_dist.executors.objective import Query, row_gradients
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.fitted import chunks
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.builders.trees import SpreadPart, TreePart
from itl_dist.training.rounds.jobs import Booster, GrownTrees, TreeJobs
from itl_dist.training.rounds.pruning import keep_splits
from itl_dist.training.rounds.regions import Regions
from itl_dist.training.rounds.stage import TIME_SHARE, Stage, Stages, Term
from itl_dist.training.solver.solver import digest

_SIZES = 1.0, 0.25, 0.06
"""The shares of each tree's splits that held-out rows choose from."""
_LONGEST_STEP = 2.5


@dataclass(frozen=True)
class TreeRound:
    """The ``number``-th round, for some tree parts, on the errors of ``stage``."""

    stages: Stages
    stage: Stage
    context: BuildContext
    parts: list[TreePart]
    number: int

    def run(self, sizes: tuple[float, ...]) -> tuple[list[Term], tuple[float, ...]]:
        """The new terms, and each part's size for the next round, as a share of its most leaves."""
        setup, blocks = self.stages.setup, self.stages.blocks
        budget, bins = setup.solver.budget, self.parts[0].bins(self.context)
        left = TimeBudget(max(TIME_SHARE * budget.budget - budget.elapsed, 1e-3))
        count, share = defaults.tree_jobs(setup.sample.total, len(self.context.fields))
        grower = Grower(bins, self.context.fields, 1, setup.seed + self.number, left, 0.4 / count)
        jobs = TreeJobs(
            grower,
            Regions.halving(bins(self.context.rows.X[:20_000]), count, self._preferred(grower)),
            RowRange(self.number * share, share),
            [Booster.of(part, size) for part, size in zip(self.parts, sizes, strict=True)],
            self._to_targets,
            setup.job.split.leaf_rows,
        )
        blocks.use(self.stage.model.basis)
        key = digest(self._query.coefficients, self._query.anchors, bins.edges, self.number)
        grown = setup.solver.journal.remember(f"trees-{key}", lambda: jobs.run(blocks, self._query))
        terms, next_sizes = [], []
        judged = len(setup.sample.cutoffs) > 0
        for k, (part, size) in enumerate(zip(self.parts, sizes, strict=True)):
            basis, coefficients, kept = self._judged(grown[k], k)
            next_sizes.append(min(2 * size * kept, 1.0))
            if coefficients.any():  # Trees that gain nothing would only give the solver noise.
                terms.append(Term(basis, part.weight, part.level_weight, coefficients, judged))
        return terms, tuple(next_sizes)

    @cached_property
    def _query(self) -> Query:
        problem, solution = self.stage.problem, self.stage.solution
        bias = problem.level_features[1] @ solution.point.bias
        return problem.query(self.stage.model.coefficients, bias, solution.penalty, False)

    @cached_property
    def _directions(self) -> Array:
        """The coefficients of Ψ (r, parts) that raise a curve, or for spread trees tilt it."""
        anchors = self.stage.model.anchors
        z, root = self.context.task.warp(anchors.levels), np.sqrt(anchors.weights)[:, None]
        shapes = [z if isinstance(part, SpreadPart) else np.ones(len(z)) for part in self.parts]
        psi = self.stage.problem.level_features[0][: len(z)]
        return np.asarray(np.linalg.lstsq(root * psi, root * np.transpose(shapes), rcond=1e-6)[0])

    @cached_property
    def _to_targets(self) -> Array:
        """The map from a row's gradient to Newton's step along each direction."""
        problem, solution = self.stage.problem, self.stage.solution
        count = len(problem.model.anchors.levels)
        curvature = problem.curvature(solution.point, solution.penalty)[:count]
        along = curvature @ (problem.level_features[0][:count] @ self._directions) ** 2
        return np.asarray(-self._directions / np.maximum(along, 1e-12))

    @cached_property
    def _validation_targets(self) -> Array:
        """The boosters' targets (n, parts) on the first validation rows."""
        trial = self.stage.search.trials[0]
        features, selected = trial.features, []
        matrix = row_matrix(trial.validation, self.context.task)
        for index in chunks(np.arange(len(matrix))):
            arrays = matrix[index, -4:-1].T, features.leaves[:, index], features.dense[index]
            chunk = Chunk(self.stage.model.basis, False, in_memory(arrays), len(index))
            selected.append((chunk, np.arange(len(index))))
        gradients = [gradient for _, gradient in row_gradients(selected, self._query)]
        return np.asarray(np.vstack(gradients) @ self._to_targets)

    def _preferred(self, grower: Grower) -> list[int]:
        """Fields for cutting regions: those that trees split most often, in turn by round."""
        rows, count = self.stages.validation[:10_000], len(self.context.fields)
        targets = self._validation_targets[: len(rows), 0].copy()
        data = grower.binned_dataset(grower.bins(rows.X), targets, rows.weight)
        splits = grower.partition(grower.boost(data, 4, num_leaves=31, learning_rate=0.3)).splits
        ranked = np.argsort(-np.bincount(splits[:, 0], minlength=count), kind="stable")
        # Regions' trees grow apart, so they would not keep order across a constrained field's cut.
        ranked = ranked[[not self.context.fields[j].sign for j in ranked]][:8]
        return [*np.roll(ranked[:3], -self.number).tolist(), *ranked[3:].tolist()]

    def _judged(self, grown: GrownTrees, part: int) -> tuple[PartitionBasis, Array, float]:
        """The size of these trees, and the step along them, that gain most on validation rows.

        Returned are the trees of that size, their W after that step, and the share of splits kept.
        """
        direction, targets = self._directions[:, part], self._validation_targets[:, part]
        values = np.outer(grown.values, direction).astype(np.float32)
        if grown.basis.size == 0 or len(self.stages.setup.sample.cutoffs) == 0:
            return grown.basis, 0.7 * values, 1.0
        rows, options = self.stages.validation[: len(targets)], []
        for size in _SIZES:
            basis, coefficients, _ = keep_splits(grown.basis, values, grown.ranks < size)
            moves = SumBasis((basis,)).features(rows.X).times(coefficients) @ direction
            moves /= max(direction @ direction, 1e-300)
            along, length = rows.weight @ (moves * targets), rows.weight @ moves**2
            step = float(np.clip(along / max(length, 1e-300), 0, _LONGEST_STEP))
            options.append((step * (2 * along - step * length), -size, basis, step * coefficients))
            if len(options) > 1 and options[-1][0] < options[-2][0]:
                break
        _, size, basis, coefficients = max(options, key=lambda option: option[:2])
        return basis, coefficients, -size
