"""The solves on all rows, which end cold fits and warm starts alike."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from itl_dist._util.errors import ItlError
from itl_dist._util.notices import Notice
from itl_dist.data.rows import Rows
from itl_dist.model.kernel_model import KernelModel, Penalty
from itl_dist.training import defaults
from itl_dist.training.averaging.members import average
from itl_dist.training.job import Job
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.solver.problem import Point, Problem
from itl_dist.training.solver.solver import Solution, Solver


@dataclass(frozen=True)
class Member:
    """Features to solve for, under a penalty, from a start if there is one."""

    problem: Problem
    penalty: Penalty
    start: Point | None = None


@dataclass(frozen=True)
class FinalFit:
    """Solves on every row of the job's source, wherever the executor keeps them."""

    job: Job
    sample: Sample
    solver: Solver
    default_tol: float = defaults.FINAL_TOL

    @property
    def tol(self) -> float:
        """The tolerance of these solves."""
        return self.default_tol if self.job.settings.tol is None else self.job.settings.tol

    def run(self, members: Iterable[Member], shares: Sequence[float]) -> KernelModel:
        """The average of the members, each solved on all rows. The summary is the first one's."""
        models, solutions = list[KernelModel](), list[Solution]()
        for member in members:
            with self.loaded(member.problem, quiet=bool(models)) as problem:
                penalty = member.penalty
                start = member.start or initial_point(problem, penalty, self.solver, with_held=True)
                solutions.append(self.solver.solve(problem, penalty, start, self.tol, True))
            models.append(problem.model_at(solutions[-1].point, penalty))
        self._record(solutions)
        return average(models, shares)

    def learns_from(self, validation: Rows) -> bool:
        """Whether the validation rows should join the others, once they have served.

        Random rows that are few add little, and the calibration is exact without them.
        """
        many = len(validation) > 0.05 * self.sample.total
        return (
            many and self.sample.task.calibration_carries_over
        ) or not self.sample.holdout.random

    def final_solve(
        self, problem: Problem, solution: Solution, validation: Rows | None
    ) -> KernelModel:
        """The model of a solution that has not seen the validation rows, or of one that has."""
        if validation is None or self.learns_from(validation):
            solution = self.solver.solve(problem, solution.penalty, solution, self.tol, True)
        self._record([solution])
        return problem.model_at(solution.point, solution.penalty)

    @contextmanager
    def loaded(self, problem: Problem, quiet: bool = False) -> Iterator[Problem]:
        """The problem on blocks of all rows. Unless ``quiet``, this tells the memory plan."""
        model, inform = problem.model, self.job.monitor.inform
        rows = self.sample.encoded(self.job, model.task)
        blocks = self.job.executor.load(rows, model.basis, (lambda _: None) if quiet else inform)
        try:
            yield replace(problem, blocks=blocks, rows=self.sample.total)
        finally:
            blocks.release()

    def _record(self, solutions: Sequence[Solution]) -> None:
        """Keep the first solve for the summary, and report a bad end."""
        if any(solution.stop == "not_finite" for solution in solutions):
            raise ItlError("the objective is not finite: look for extreme values in the data")
        if (stop := solutions[0].stop) != "converged":
            template = "the solver stopped before it converged: {stop}"
            self.job.monitor.notice(Notice.of("not_converged", template, stop=stop))
        self.solver.final = solutions[0]
