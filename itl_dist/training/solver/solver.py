"""One solve after another, each warm-started, checkpointed and accounted for."""

import hashlib
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from itl_dist._util.journal import Journal
from itl_dist._util.progress import Monitor, TimeBudget
from itl_dist._util.records import record
from itl_dist.model.fitted import Penalty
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
    solves: int = 0
    passes: int = 0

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
        self.solves += 1
        key = f"solve-{self.solves}-{_digest(problem, penalty, start, tol, with_held)}"
        kept = self.journal.recall(key)
        if not isinstance(kept, Solution):
            scale = start.scale if isinstance(start, Solution) else 0.1
            point = start.point if isinstance(start, Solution) else start or problem.start(penalty)
            objective = Objective(problem, penalty, problem.curvature(point, penalty), with_held)
            first = kept or lbfgs.State.at(objective, objective.pack(point), scale)
            state, most = first, min(max_iter or self.max_iter, self.max_iter)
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


def _digest(
    problem: Problem, penalty: Penalty, start: Solution | Point | None, *options: float
) -> str:
    """Tells a solve from one that had the same turn in an earlier run.

    They can differ under a time budget, or if another processor built the bases.
    """
    reached = start.values[-1] if isinstance(start, Solution) else 0.0
    numbers = np.hstack([*astuple(penalty), reached, *options, problem.model.basis.size])
    digest = hashlib.sha256(numbers.tobytes())
    for chunk in problem.probe.chunks(True)[:1]:
        _, features = chunk.open()
        digest.update(features.leaves[:, :32].tobytes() + features.dense[:4].tobytes())
    return digest.hexdigest()[:16]
