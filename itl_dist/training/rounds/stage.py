"""A growing model: adding parts to it, solving on, and scoring it on the validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.executors.base import GrowingBlockSet
from itl_dist.model.bases.base import Basis, Features, SumBasis, Whitening
from itl_dist.model.kernel_model import KernelModel, Penalty
from itl_dist.training.setup import Setup
from itl_dist.training.solver.problem import Point, Problem
from itl_dist.training.solver.solver import Solution
from itl_dist.training.tuning.search import Search
from itl_dist.training.tuning.trials import Attempt, Trial, build_problem

TIME_SHARE = 0.8
_SLACK = 1.5
"""Matched weights are raised by this factor, since the solver finds more than boosting did."""


@dataclass(frozen=True)
class Term:
    """A part of the growing kernel: its features, their weights in the penalty, and their W.

    If ``judged``, validation rows have set the size of W, and the weight is only an upper limit.
    """

    basis: Basis
    weight: float
    level_weight: float
    coefficients: Array
    judged: bool = False


@dataclass(frozen=True)
class Stage:
    """The solver's state after some rounds. ``search`` can try other penalties from there."""

    search: Search
    attempt: Attempt

    @property
    def problem(self) -> Problem:
        """The objective over the features so far."""
        return self.search.trials[0].problem

    @property
    def solution(self) -> Solution:
        """Where the solver stands."""
        return self.attempt.solutions[0]

    @cached_property
    def model(self) -> KernelModel:
        """The model there, not calibrated."""
        return self.problem.model_at(self.solution.point, self.solution.penalty)


def terms_of(model: KernelModel) -> list[Term]:
    """A model, part by part."""
    basis, penalty = model.basis, model.penalty
    each = basis.parts, penalty.weights, penalty.level_weights, basis.by_part(model.coefficients)
    return [Term(*term) for term in zip(*each, strict=True)]


@dataclass(frozen=True)
class Stages:
    """Makes stages on one set of blocks, and keeps what later stages can use again."""

    setup: Setup
    blocks: GrowingBlockSet
    validation: Rows
    _whitenings: dict[Basis, Whitening] = field(default_factory=dict)
    _features: dict[Basis, Features] = field(default_factory=dict)

    def solve(self, terms: Sequence[Term], penalty: Penalty, bias: Array, iterations: int) -> Stage:
        """A few iterations from the terms' W, and from ``bias``."""
        terms = sorted(terms, key=lambda term: not term.basis.sparse)
        search = self._search(SumBasis(tuple(term.basis for term in terms)), iterations)
        problem, coefficients = search.trials[0].problem, [term.coefficients for term in terms]
        penalty = replace(
            penalty,
            weights=tuple(term.weight for term in terms),
            level_weights=tuple(term.level_weight for term in terms),
        )
        start = problem.point_of(
            replace(problem.model, coefficients=np.vstack(coefficients), bias=bias)
        )
        if any(term.judged for term in terms):
            penalty = _matched(problem, penalty, start, [term.judged for term in terms])
        return Stage(search, search.attempt(penalty, [start]))

    def _search(self, basis: SumBasis, iterations: int) -> Search:
        """A search over these features, which the blocks have from now on."""
        setup = self.setup
        problem = build_problem(
            setup.blank(basis), setup.sample.rows, self.blocks, self._whitenings
        )
        problem = replace(problem, rows=setup.sample.total)
        trial = Trial(problem, self.validation, self._validation_features(basis))
        self.blocks.use(basis)
        calibrate = setup.job.settings.calibration
        return Search([trial], setup.solver, calibrate, 0.0, TIME_SHARE, iterations)

    def _validation_features(self, basis: SumBasis) -> Features:
        for part in basis.parts:
            if part not in self._features:
                self._features[part] = SumBasis((part,)).features(self.validation.X)
        each = [SumBasis(()).features(self.validation.X), *map(self._features.get, basis.parts)]
        leaves = np.vstack([found.leaves for found in each if found])
        return Features(leaves, basis.offsets, np.hstack([found.dense for found in each if found]))


def _matched(problem: Problem, penalty: Penalty, start: Point, judged: Sequence[bool]) -> Penalty:
    """The weights under which the objective is flat along each judged part's W.

    Trees have seen the training rows, so the loss on those keeps falling past the step that the
    validation rows chose. The penalty must make up for that slope, or the solver would overfit.
    """
    coefficients, bias = problem.expand(start.coordinates), problem.level_features[1] @ start.bias
    sums = problem.blocks.reduce(problem.query(coefficients, bias, penalty, False))
    weights = list(penalty.weights)
    for k, (_, v, w) in enumerate(problem.parts):
        fall = -float(np.vdot(sums.gradient[w], coefficients[w])) / sums.weight
        squares = (start.coordinates[v] ** 2).sum(axis=0, dtype=np.float64)
        norm = squares[0] + squares[1:].sum() / penalty.level_weights[k]
        if judged[k] and fall > 0 and norm > 0:
            weights[k] = min(weights[k], float(_SLACK * penalty.regularization * norm / fall))
    return replace(penalty, weights=tuple(weights))
