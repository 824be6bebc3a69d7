"""The penalty, chosen on held-out rows along warm-started paths, one direction at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from itl_dist.model.kernel_model import Penalty
from itl_dist.model.tasks import Task
from itl_dist.settings import Settings
from itl_dist.training import defaults
from itl_dist.training.builders.linear import LinearPart
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.solver.problem import Point
from itl_dist.training.solver.solver import Solution, Solver
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.trials import Attempt, Trial

Move = Callable[[Penalty, float], Penalty]

STEP = 4.0
ERRORS = 1.0
"""A step is taken if it gains this many standard errors. One of λ needs a third of that."""
_LONGEST_PATH = 6


def scale_regularization(penalty: Penalty, factor: float) -> Penalty:
    """Divide λ."""
    return replace(penalty, regularization=penalty.regularization / factor)


def _scale_part(index: int, weight_power: int, level_power: int) -> Move:
    def move(penalty: Penalty, factor: float) -> Penalty:
        weights, level_weights = list(penalty.weights), list(penalty.level_weights)
        weights[index] *= factor**weight_power
        level_weights[index] *= factor**level_power
        return replace(penalty, weights=tuple(weights), level_weights=tuple(level_weights))

    return move


def _scale_smoothing(penalty: Penalty, factor: float) -> Penalty:
    return replace(penalty, smoothing=penalty.smoothing * factor**0.5)


@dataclass(frozen=True)
class Moves:
    """The directions that the user has left free: the two that matter most, and the others."""

    main: list[Move]
    minor: list[Move]

    @classmethod
    def of(cls, task: Task, spec: Spec, settings: Settings, rows: int) -> "Moves":
        """λ, then the parts' level weights, then their weights, then κ."""
        parts, few = spec.parts, rows < defaults.FULL_SEARCH_ROWS
        shapes = settings.level_weights is None and settings.level_kernel == "smooth"
        found: list[Move] = [scale_regularization] if settings.regularization is None else []
        searched = [
            k
            for k, part in enumerate(parts)
            if (few or k == 0 or not isinstance(part, LinearPart))
            and not isinstance(part, TrendPart)
        ]
        if shapes:
            found += [_scale_part(k, 0, 1) for k in searched if few or k < 2]
        if settings.kernel_weights is None and len(parts) > 1:
            searched = searched if settings.time_column is None else list(range(len(parts)))
            found += [
                _scale_part(k, 1, -shapes) for k in searched[::-1] if parts[k].weight_is_tuned
            ]
        if settings.smoothing is None and task.tunes_smoothing:
            found.append(_scale_smoothing)
        return cls(found[:2], found[2:])


@dataclass(frozen=True)
class Search:
    """Looks for the penalty with the least held-out loss, within a share of the time budget."""

    trials: Sequence[Trial]
    solver: Solver
    calibrate: bool
    tol: float
    time_share: float
    max_iter: int | None = None

    def attempt(self, penalty: Penalty, starts: Sequence[Solution | Point | None]) -> Attempt:
        """Solve every trial at one penalty."""
        solutions = [
            self.solver.solve(
                trial.problem,
                penalty,
                start or initial_point(trial.problem, penalty, self.solver),
                self.tol,
                time_share=self.time_share,
                max_iter=self.max_iter,
            )
            for trial, start in zip(self.trials, starts, strict=True)
        ]
        return Attempt.of(self.trials, solutions, self.calibrate)

    def improve(self, best: Attempt, directions: Sequence[Move], least: float = 0.0) -> Attempt:
        """Follow each direction, either way, while the loss falls by the share ``least``."""
        for move in directions:
            for factor in (STEP, 1 / STEP):
                before = best
                for _ in range(_LONGEST_PATH):
                    if self.solver.budget.past(self.time_share):
                        return best
                    found = self.attempt(move(best.solutions[0].penalty, factor), best.solutions)
                    if not found.beats(
                        best, ERRORS / 3 if move is scale_regularization else ERRORS
                    ):
                        break
                    last, best = best, found
                    if last.score - best.score < least * abs(last.score):
                        break
                if best is not before:
                    break
        return best
