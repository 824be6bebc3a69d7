"""The penalty, chosen on held-out rows along warm-started paths, one direction at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from itl_dist._util.errors import InputError
from itl_dist.model.fitted import Penalty
from itl_dist.model.tasks import Task
from itl_dist.training.builders.basis import part_names
from itl_dist.training.settings import Settings, kernel_names
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.solver.problem import Point
from itl_dist.training.solver.solver import Solution, Solver
from itl_dist.training.tuning.pilot import Pilot
from itl_dist.training.tuning.trials import Attempt, Trial

Move = Callable[[Penalty, float], Penalty]

STEP = 4.0
ERRORS = 1.0
"""A step is taken if it gains this many standard errors. One of λ needs a third of that."""
_LONGEST_PATH = 6
_FEW_ROWS = 10_000
# Where the weight and the level weight of each part start.
_PRIORS = {
    "partition": (1.0, 1.0),
    "spread": (0.12, 6.0),
    "category": (0.1, 0.1),
    "linear": (1.0, 0.3),
}
_SMOOTH_PRIOR = (1.0, 0.3)


def first_penalty(pilot: Pilot, rows: float) -> Penalty:
    """The user's values, and for the rest a start from which the search is short."""
    task, settings, residual_scale = pilot.task, pilot.candidates[0], pilot.residual_scale
    names = part_names(settings)
    priors = [_PRIORS.get(name, _SMOOTH_PRIOR) for name in names]

    def by_part(key: str, default: list[float]) -> tuple[float, ...]:
        given = getattr(settings, key)
        if given is None:
            return tuple(default)
        if len(given) != len(names):
            raise InputError(f"{key}: give one for each part of the kernel {settings.kernel!r}")
        return tuple(given[kernel_names(settings.kernel or "").index(name)] for name in names)

    smooth = settings.level_kernel == "smooth"
    return Penalty(
        settings.regularization or residual_scale / rows / max(pilot.signal, 0.03),
        settings.smoothing or task.default_smoothing(residual_scale),
        settings.crossing_penalty,
        by_part("kernel_weights", [it[0] if len(names) > 1 else 1.0 for it in priors]),
        by_part("level_weights", [it[1] if smooth else 1.0 for it in priors]),
    )


def scale_regularization(penalty: Penalty, factor: float) -> Penalty:
    """Divide λ."""
    return replace(penalty, regularization=penalty.regularization / factor)


def moves(task: Task, settings: Settings, rows: int) -> list[Move]:
    """The directions that the user has left free, those that matter most first."""
    names = part_names(settings)
    shapes = settings.level_weights is None and settings.level_kernel == "smooth"

    def scale(part: int, weight: int, level_weight: int) -> Move:
        def move(penalty: Penalty, factor: float) -> Penalty:
            weights, level_weights = list(penalty.weights), list(penalty.level_weights)
            weights[part] *= factor**weight
            level_weights[part] *= factor**level_weight
            return replace(penalty, weights=tuple(weights), level_weights=tuple(level_weights))

        return move

    found: list[Move] = [scale_regularization] if settings.regularization is None else []
    main = [k for k, name in enumerate(names) if name != "linear" or rows < _FEW_ROWS or k == 0]
    if shapes:
        found += [scale(part, 0, 1) for part in main if rows < _FEW_ROWS or part < 2]
    if settings.kernel_weights is None and len(names) > 1:
        parts = range(len(names)) if settings.time_column is not None else main
        found += [scale(part, 1, -shapes) for part in reversed(parts) if names[part] != "spread"]
    if settings.smoothing is None and task.tunes_smoothing:
        found.append(lambda it, factor: replace(it, smoothing=it.smoothing * factor**0.5))
    return found


@dataclass(frozen=True)
class Search:
    """Looks for the penalty with the least held-out loss, within a share of the time budget."""

    trials: Sequence[Trial]
    solver: Solver
    calibrate: bool
    tol: float
    time_share: float

    def attempt(self, penalty: Penalty, starts: Sequence[Solution | Point | None]) -> Attempt:
        """Solve every trial at one penalty."""
        solutions = [
            self.solver.solve(
                trial.problem,
                penalty,
                start or initial_point(trial.problem, penalty, self.solver),
                self.tol,
                time_share=self.time_share,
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
                    if self.solver.clock.past(self.time_share):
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
