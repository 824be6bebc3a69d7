"""The solves on all rows, which end cold fits and warm starts alike."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from itl_dist._util.errors import ItlError
from itl_dist._util.notices import Notice
from itl_dist.model.kernel_model import KernelModel, Penalty
from itl_dist.training import defaults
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

    def each(self, members: Iterable[Member], summarized: bool = True) -> list[KernelModel]:
        """Each member solved on all rows. If ``summarized``, the summary is the first one's."""
        models: list[KernelModel] = []
        for member in members:
            first = summarized and not models
            with self.loaded(member.problem, quiet=not first) as problem:
                penalty = member.penalty
                start = member.start or initial_point(problem, penalty, self.solver, with_held=True)
                solution = self.solver.solve(problem, penalty, start, self.tol, True)
            self._record(solution, first)
            models.append(problem.model_at(solution.point, penalty))
        return models

    @property
    def learns_from_held_rows(self) -> bool:
        """Whether the held-out rows should join the others, once they have served.

        Random rows that are few add little, and the calibration is exact without them.
        """
        sample = self.sample
        many = sample.held_share > 0.05 and sample.task.calibration_carries_over
        return many or not sample.holdout.random or len(sample.cutoffs) == 0

    def final_solve(self, problem: Problem, solution: Solution) -> KernelModel:
        """The model of a solution, after it has seen the held-out rows if it is to."""
        if self.learns_from_held_rows:
            solution = self.solver.solve(problem, solution.penalty, solution, self.tol, True)
        self._record(solution, True)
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

    def _record(self, solution: Solution, summarized: bool) -> None:
        """Report a bad end, and keep the solve for the summary."""
        if solution.stop == "not_finite":
            raise ItlError("the objective is not finite: look for extreme values in the data")
        if not summarized:
            return
        if solution.stop != "converged":
            template = "the solver stopped before it converged: {stop}"
            self.job.monitor.notice(Notice.of("not_converged", template, stop=solution.stop))
        self.solver.final = solution
