"""Problems on the driver's sample, and the scores of their solutions on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist._util.weighted import clear_gain
from itl_dist.calibration.levels import level_steps
from itl_dist.data.rows import Rows
from itl_dist.executors.base import BlockSet
from itl_dist.executors.blocks import Block, boundaries, row_matrix
from itl_dist.executors.threads import LocalBlocks
from itl_dist.model.bases.base import Basis, Features, Whitening
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import chunks
from itl_dist.model.kernel_model import KernelModel
from itl_dist.model.steps.base import adjust
from itl_dist.model.tasks import Task
from itl_dist.training import defaults
from itl_dist.training.solver.problem import Problem
from itl_dist.training.solver.solver import Solution


def local_blocks(model: KernelModel, rows: Rows, threads: int) -> LocalBlocks:
    """Blocks of the driver's rows."""
    matrix = row_matrix(rows, model.task)
    spans = boundaries(*matrix.shape)
    blocks = ordered_map(
        lambda span: Block.build(matrix[slice(*span)], model.basis), spans, threads
    )
    return LocalBlocks(list(blocks), threads)


def build_problem(
    model: KernelModel,
    sample: Rows,
    blocks: BlockSet | None = None,
    known: dict[Basis, Whitening] | None = None,
) -> Problem:
    """The problem on ``blocks``, which may come later, preconditioned from a sample of them.

    ``known`` keeps the whitening of each part, for later problems that have it too.
    """
    basis, some, known = model.basis, sample[: defaults.PROBE_ROWS], {} if known is None else known
    known |= {
        part: part.whitening(some.X, basis.dtype) for part in basis.parts if part not in known
    }
    whitenings = tuple(known[part] for part in basis.parts)
    return Problem(
        model,
        whitenings,
        blocks or LocalBlocks(()),
        Block.build(row_matrix(some[:1024], model.task), basis),
    )


@dataclass(frozen=True)
class Trial:
    """A problem, and rows that neither its bases nor its blocks have seen."""

    problem: Problem
    validation: Rows
    features: Features

    @classmethod
    def of(cls, problem: Problem, validation: Rows) -> "Trial":
        """Compute the held-out rows' features once."""
        return cls(problem, validation, problem.model.basis.features(validation.X))

    def curves(self, solution: Solution) -> Curves:
        """The held-out rows' curves, before calibration."""
        return self.problem.model_at(solution.point, solution.penalty).curves_from(self.features)


@dataclass(frozen=True)
class Attempt:
    """One solution for each trial, and how they do together on their held-out rows.

    ``curves`` are those rows', before calibration.
    """

    solutions: Sequence[Solution]
    curves: Curves
    validation: Rows
    losses: Array

    @classmethod
    def of(
        cls, trials: Sequence[Trial], solutions: Sequence[Solution], calibrate: bool
    ) -> "Attempt":
        """Pool the held-out rows, calibrate on them, and score them."""
        validation = Rows.join([trial.validation for trial in trials])
        each = [trial.curves(found) for trial, found in zip(trials, solutions, strict=True)]
        curves = Curves.join(each)
        scored = cls.of_curves(trials[0].problem.model.task, curves, validation, calibrate)
        return replace(scored, solutions=solutions)

    @classmethod
    def of_curves(cls, task: Task, curves: Curves, validation: Rows, calibrate: bool) -> "Attempt":
        """Calibrate and score curves that come from no single solution, such as an average's."""
        calibration = level_steps(task, curves, validation) if calibrate else ()
        losses = np.concatenate(
            [
                task.criterion(adjust(Curves(curves.grid, values), calibration), y)
                for values, y in zip(chunks(curves.values), chunks(validation.y), strict=True)
            ]
        )
        return cls((), curves, validation, losses)

    @property
    def score(self) -> float:
        """The mean held-out loss."""
        return float(np.average(self.losses, weights=self.validation.weight))

    def beats(self, other: "Attempt", errors: float) -> bool:
        """Whether this loss is lower, by more than so many standard errors of the difference."""
        return clear_gain(other.losses, self.losses, self.validation.weight, errors)
