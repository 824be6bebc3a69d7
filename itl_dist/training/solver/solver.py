"""One solve after another, each warm-started, checkpointed and accounted for."""

import hashlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from itl_dist._util.journal import Journal
from itl_dist._util.progress import Monitor, TimeBudget
from itl_dist._util.records import record
from itl_dist.model.kernel_model import Penalty
from itl_dist.training.solver import lbfgs
from itl_dist.training.solver.problem import Objective, Point, Problem


@record("solution")
class Solution:
    """Where a solve ended and why. ``values`` is the objective at each iteration."""

    penalty: Penalty
    point: Point
    stop: lbfgs.Stop
    values: tuple[float, ...]
    passes: int
    scale: float

    def summary(self) -> dict[str, Any]:
        """The solve, for the model's summary."""
        return {"stop": self.stop, "iterations": len(self.values) - 1, "objective": self.values}


@dataclass
class Solver:
    """Runs the solves of one fit, and counts their passes."""

    max_iter: int
    monitor: Monitor = field(default_factory=Monitor)
    journal: Journal = field(default_factory=Journal)
    budget: TimeBudget = field(default_factory=TimeBudget)
    passes: int = 0
    final: Solution | None = None
    """The solve that the model's summary describes."""

    def solve(
        self,
        problem: Problem,
        penalty: Penalty,
        start: Solution | Point | None,
        tol: float,
        with_held: bool = False,
        time_share: float = 1.0,
        max_iter: int | None = None,
    ) -> Solution:
        """Minimise, until ``time_share`` of the time budget is spent at the latest."""
        point = start.point if isinstance(start, Solution) else start
        scale = start.scale if isinstance(start, Solution) else 0.1
        most = min(max_iter or self.max_iter, self.max_iter)
        request = np.hstack([*astuple(penalty), scale, tol, with_held, most])
        origin = () if point is None else (point.coordinates, point.bias)
        key = f"solve-{digest(request, *origin, *_fingerprint(problem))}"
        kept = self.journal.recall(key)
        if not isinstance(kept, Solution):
            point = point or problem.start(penalty)
            objective = Objective(problem, penalty, problem.curvature(point, penalty), with_held)
            first = kept or lbfgs.State.at(objective, objective.pack(point), scale)
            state = first
            for state in lbfgs.iterate(objective, first, tol, most):
                self.journal.keep(key, state, final=False)
                self.monitor.step(state.values[-1])
                if self.budget.past(time_share):
                    break
            point, stop = objective.unpack(state.x), state.stop or "time_budget"
            kept = Solution(penalty, point, stop, state.values, state.evaluations, state.scale)
            self.journal.keep(key, kept)
        self.passes += kept.passes
        return replace(kept, penalty=penalty)


def digest(*values: ArrayLike) -> str:
    """A short name for some numbers, under which a result that follows from them is kept."""
    found = hashlib.sha256()
    for value in values:
        found.update(np.ascontiguousarray(value).data)
    return found.hexdigest()[:16]


def _fingerprint(problem: Problem) -> Iterator[ArrayLike]:
    """Enough of a problem's rows and features to tell it from the others of a fit."""
    yield problem.rows, problem.model.basis.size
    for chunk in problem.probe.chunks(True)[:1]:
        rows, features = chunk.open()
        yield from (rows, features.leaves[:, :32], features.dense[:4])
