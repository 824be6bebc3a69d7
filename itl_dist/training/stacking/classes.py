"""The fit of more than two classes: a softmax over the kernel, and point models of each class."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from itl_dist._util.records import Array
from itl_dist.model.bases.forest import ForestVotes
from itl_dist.training.effort import EFFORTS
from itl_dist.training.finish import Solved
from itl_dist.training.job import Job
from itl_dist.training.loop import train
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.setup import Setup
from itl_dist.training.solver.solver import Solver
from itl_dist.training.stacking.point_models import PointModel, PointModels
from itl_dist.training.stacking.stack import Stacking, Term, stacked


def solve_classes(job: Job, sample: Sample, solver: Solver, seed: int) -> Solved:
    """The training loop's model, `stacked` with point models of the classes' indicators."""
    setup, rows = Setup.of(job.beside_forest(), sample, solver, seed), sample.rows
    indicators = replace(rows, y=rows.y[:, None] == setup.anchors.grid)
    models = PointModels(indicators, sample.folds, setup.context(rows), job.settings.effort, True)
    stacking = ClassStacking(0.5 / EFFORTS[job.settings.effort].forest_trees)
    return Solved.of(setup, stacked(setup, train(setup), models, stacking, np.arange(len(rows))))


@dataclass(frozen=True)
class ClassStacking(Stacking):
    """The forest's votes, their logarithms and the smooth kernel's scores all add to the logits.

    A share of the votes gets a ``floor`` before its logarithm is taken.
    """

    floor: float

    def terms(self, model: PointModel, grid: Array) -> list[Term]:
        votes = ForestVotes(model.forest, self.floor)
        shares, logs = np.hsplit(np.eye(2 * len(grid)), 2)
        return [Term(votes, shares), Term(votes, logs), Term(model.smooth, model.coefficients)]

    def curves(self, points: Array, grid: Array) -> list[Array]:
        return [points[0], np.log(points[0].clip(0) + self.floor), points[2]]

    def constants(self, grid: Array) -> Array:
        return np.empty((0, len(grid)))

    def loss(self, h: Array, target: Array, width: Array, grid: Array) -> tuple[Array, Array]:
        logs, true = log_softmax(h, axis=1), target[:, None] == grid
        return -logs[true], np.exp(logs) - true
