"""The rows that a fit trains on while others judge it: on the driver, and on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.executors.base import GrowingBlockSet
from itl_dist.model.fitted import chunks
from itl_dist.model.kernel_model import KernelModel
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.final import Member
from itl_dist.training.rounds.limits import growth_limits
from itl_dist.training.setup import Setup
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.tuning.trials import Attempt, local_blocks

_UNJUDGED_ROWS = 1000


@dataclass(frozen=True)
class Folds:
    """A context for each fold, with a sample of its training rows and some held-out ones.

    A fit that holds nothing out has one fold of all rows.
    """

    setup: Setup
    contexts: Sequence[BuildContext]
    _blocks: dict[int, GrowingBlockSet] = field(default_factory=dict)

    @classmethod
    def of(cls, setup: Setup) -> "Folds":
        """Every fold if the kernel is to be built again from all rows, and else the first."""
        sample = setup.sample
        if not setup.validates:
            return cls(setup, [setup.context(sample.rows)])
        count = len(sample.cutoffs) if setup.rebuilds else 1
        splits = map(sample.split, range(count))
        return cls(
            setup, [setup.context(rows, held[: defaults.JUDGED_ROWS]) for rows, held in splits]
        )

    def __len__(self) -> int:
        return len(self.contexts)

    @cached_property
    def validation(self) -> Rows:
        """The rows that judge each step. With none held out, a few others stand in for the log."""
        return Rows.join([fold.validation or fold.rows[:_UNJUDGED_ROWS] for fold in self.contexts])

    @property
    def growth(self) -> float:
        """All rows, over those of a solve on the driver."""
        return self.setup.sample.total / min(len(self.contexts[0].rows), defaults.TUNING_ROWS)

    @property
    def training_rows(self) -> int:
        """About how many rows of the source lie outside a fold."""
        return round(self.setup.sample.total * (1 - self.setup.sample.held_share))

    def blocks(self, fold: int) -> GrowingBlockSet:
        """All rows on the workers, with this fold's held out. Rounds grow on the first."""
        if fold not in self._blocks:
            setup, job = self.setup, self.setup.job
            rows = setup.sample.encoded(job, setup.task, fold)
            # Without rounds, the plan that matters is that of the last solve.
            inform = job.monitor.inform if setup.grows else lambda _: None
            self._blocks[fold] = job.executor.load_growing(rows, growth_limits(setup), inform)
        return self._blocks[fold]

    def close(self) -> None:
        """Free the workers' blocks."""
        while self._blocks:
            self._blocks.popitem()[1].release()

    def solved(self, member: Member, fold: int) -> KernelModel:
        """A member's model on the driver's rows of a fold."""
        context, solver = self.contexts[fold], self.setup.solver
        rows = context.rows[-defaults.TUNING_ROWS :]
        blocks = local_blocks(member.problem.model, rows, context.threads)
        problem = replace(member.problem, blocks=blocks)
        start = member.start or initial_point(problem, member.penalty, solver)
        solution = solver.solve(problem, member.penalty, start, defaults.TUNING_TOL)
        return problem.model_at(solution.point, member.penalty)

    def answers(self, models: Sequence[KernelModel]) -> Array:
        """h on the grid for the held-out rows, from the mean of the models that did not see them.

        The models take the folds in turn.
        """
        levels, found = self.setup.task.unwarp(self.setup.anchors.grid), list[Array]()

        def mean(some: Sequence[KernelModel], X: Array) -> Array:
            return np.asarray(np.mean([model.raw(X, levels) for model in some], axis=0))

        for k, fold in enumerate(self.contexts):
            X = (fold.validation or self.validation).X
            found += ordered_map(partial(mean, models[k :: len(self)]), chunks(X), fold.threads)
        return np.vstack(found)

    def attempt(self, answers: Array) -> Attempt:
        """How some `answers` do."""
        task, grid = self.setup.task, self.setup.anchors.grid
        curves = task.curves(grid, answers, np.zeros(len(grid)))
        return Attempt.of_curves(task, curves, self.validation, self.setup.job.settings.calibration)
