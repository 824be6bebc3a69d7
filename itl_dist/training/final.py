"""The fit on all rows, which ends cold fits and warm starts alike."""

from dataclasses import dataclass, replace
from typing import Any

from itl_dist._util.errors import ItlError
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import Model, Penalty
from itl_dist.training import defaults
from itl_dist.training.job import Job
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.solver.problem import Point, Problem
from itl_dist.training.solver.solver import Solution, Solver
from itl_dist.training.tuning.search import Search, scale_regularization
from itl_dist.training.tuning.trials import Attempt, Trial


@dataclass(frozen=True)
class FinalFit:
    """Solves on every row of the job's source, wherever the executor keeps them."""

    job: Job
    sample: Sample
    solver: Solver

    def run(
        self,
        problem: Problem,
        penalty: Penalty,
        start: Solution | Point | None = None,
        validation: Rows | None = None,
    ) -> tuple[Model, Attempt | None]:
        """The model for a problem's features, and how it did on the ``validation`` rows.

        With those rows, which the features must not have seen, the search for λ goes on.
        """
        model, settings = problem.model, self.job.settings
        tol = defaults.FINAL_TOL if settings.tol is None else settings.tol
        problem = replace(problem, blocks=self.sample.load(self.job, model.task, model.basis))
        try:
            best = None
            if validation is not None:
                trials = [Trial.of(problem, validation)]
                search = Search(trials, self.solver, settings.calibration, tol, 0.9)
                moves = [scale_regularization] if settings.regularization is None else []
                best = search.improve(search.attempt(penalty, [start]), moves, 0.003)
                start = solution = best.solutions[0]
                penalty = solution.penalty
            if validation is None or self._learns_from(validation, model):
                start = start or initial_point(problem, penalty, self.solver, with_held=True)
                solution = self.solver.solve(problem, penalty, start, tol, with_held=True)
        finally:
            problem.blocks.release()
        fitted = problem.model_at(solution.point, penalty)
        return replace(fitted, summary=fitted.summary | self._summary(solution)), best

    def _learns_from(self, validation: Rows, model: Model) -> bool:
        """Random rows that are few add little, and the calibration is exact without them."""
        many = len(validation) > 0.05 * self.sample.total
        return (many and model.task.calibration_carries_over) or not self.sample.holdout.random

    def _summary(self, solution: Solution) -> dict[str, Any]:
        """The rows and the last solve. A solve that ended badly is reported here."""
        if solution.stop == "not_finite":
            raise ItlError("the objective is not finite: look for extreme values in the data")
        if solution.stop != "converged":
            self.job.monitor.notice(f"the solver stopped before it converged: {solution.stop}")
        return {
            "rows": self.sample.total,
            "dropped_rows": self.sample.dropped,
            "solver": solution.summary() | {"passes": self.solver.passes},
            "seconds": self.solver.budget.elapsed,
        }
