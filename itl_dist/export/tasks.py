"""Each task's curves, its answers at levels, and the further answers that it declares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.curves import Curves, decode
from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.embedding import embed
from itl_dist.export.graph import Tensor, finite_columns, hstack, maximum, op, take, where
from itl_dist.export.hazards import quantiles
from itl_dist.export.kernels import squared_distances
from itl_dist.export.maps import interp
from itl_dist.export.steps.base import curve_step
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.fitted import Model
from itl_dist.model.tasks.base import Task
from itl_dist.model.tasks.censored import CensoredTask
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.cost import LARGEST_ODDS, CostTask, OddsMap
from itl_dist.model.tasks.expectile import ExpectileTask
from itl_dist.model.tasks.lasso import LassoTask
from itl_dist.model.tasks.level_set import DISTANT, FAINT, LevelSetTask, ShareMap
from itl_dist.model.tasks.regression import RegressionTask
from itl_dist.model.tasks.svr import SVRTask

task_curves: Dispatcher[Curves] = Dispatcher("task", "curves")
"""``(task, h, bias)``, as `Task.curves`. h brings the grid."""

task_answer: Dispatcher[Tensor] = Dispatcher("task", "answer")
"""``(task, curves, levels)`` gives the predictions (n, k), as `Task.answer`."""

LOG_PROBABILITIES, PROBABILITIES = "log_probabilities", "probabilities"
"""A classifier declares the first. A file gives the second instead, as `predict_proba` does."""

FurtherAnswer = Callable[[Model, Tensor, Curves], Tensor]

FURTHER_ANSWERS: dict[tuple[type, str], FurtherAnswer] = {}
"""By a task's class and a name in its `Task.answers`: the answer, for a model, X and its curves."""


def further_answer(cls: type[Task], name: str) -> Callable[[FurtherAnswer], FurtherAnswer]:
    """A decorator for the function that exports one of a task's `Task.answers`."""
    return lambda function: FURTHER_ANSWERS.setdefault((cls, name), function)


def further_answers(task: Task) -> dict[str, FurtherAnswer]:
    """Those of the answers that a task declares which a file can give, by their outputs' names."""
    owner = next(base for base in type(task).__mro__ if "answers" in vars(base))
    return {
        PROBABILITIES if name == LOG_PROBABILITIES else name: FURTHER_ANSWERS[owner, name]
        for name in task.answers
        if (owner, name) in FURTHER_ANSWERS
    }


# Regression.


@task_curves.register(Task)
def _rearranged(task: Task, h: Curves, bias: Array) -> Curves:
    return Curves.of(h.grid, h.values + bias).rearranged()


@task_curves.register(SVRTask)
@task_curves.register(LassoTask)
@task_curves.register(ManyClassTask)
def _unordered(task: Task, h: Curves, bias: Array) -> Curves:
    return Curves(h.grid, lambda j: h.points(j) + bias[j])


@task_answer.register(RegressionTask)
def _target_values(task: RegressionTask, curves: Curves, levels: Array) -> Tensor:
    y = decode(curves.scale or task.scale, curves.at(task.warp(levels)))
    return _running_maximum(y, levels) if task.ordered_levels else y


def _running_maximum(y: Tensor, levels: Array) -> Tensor:
    """Each answer, raised to those at lower levels. It undoes only errors of rounding."""
    order = np.argsort(levels)
    ranks, reach = np.argsort(order), 1
    while reach < len(levels):
        lower = finite_columns(y, len(levels), order[np.maximum(ranks - reach, 0)])
        y, reach = maximum(y, lower), 2 * reach
    return y


@further_answer(ExpectileTask, "mean")
def _mean(model: Model, X: Tensor, curves: Curves) -> Tensor:
    return task_answer(model.task, curves, np.array([0.5]))


@task_curves.register(CensoredTask)
def _from_hazards(task: CensoredTask, h: Curves, bias: Array) -> Curves:
    anchors = task.intervals.anchors
    return Curves.of(h.grid, quantiles(task.intervals, h.points(anchors) + bias[anchors], h.grid))


# The LASSO.


@task_answer.register(LassoTask)
def _on_path(task: LassoTask, curves: Curves, levels: Array) -> Tensor:
    return curves.at(levels)


@further_answer(LassoTask, "mean")
def _at_default_level(model: Model, X: Tensor, curves: Curves) -> Tensor:
    return curves.at(np.array([model.task.default_level]))


# Costs.


def _log_odds(curves: Curves) -> Tensor:
    return (-curves.position(np.zeros(1))).clip(-LARGEST_ODDS, LARGEST_ODDS)


@curve_step(OddsMap)
def _odds_map(step: OddsMap, curves: Curves) -> Curves:
    odds = _log_odds(curves) * step.factor + step.shift
    return Curves(curves.grid, lambda j: odds + curves.grid[j])


@task_answer.register(CostTask)
def _labels(task: CostTask, curves: Curves, levels: Array) -> Tensor:
    flags = _log_odds(curves) + task.warp(levels) > 0
    return take(np.array(task.labels), flags.astype(np.int64))


@further_answer(CostTask, "probability")
def _probability(model: Model, X: Tensor, curves: Curves) -> Tensor:
    return 1 / (op("Exp", -_log_odds(curves)) + 1)


@further_answer(CostTask, LOG_PROBABILITIES)
def _both_probabilities(model: Model, X: Tensor, curves: Curves) -> Tensor:
    odds = _log_odds(curves)
    return _sorted_by_label(model.task, 1 / (op("Exp", hstack([odds, -odds])) + 1))


def _sorted_by_label(task: Any, values: Tensor) -> Tensor:
    """Values (n, classes) in the order of ``classes_``, for that of the task's labels."""
    return values.columns(np.argsort(np.array(task.labels)))


# Many classes.


@task_answer.register(ManyClassTask)
def _most_probable(task: ManyClassTask, curves: Curves, levels: Array) -> Tensor:
    best = op("ArgMax", curves.values, dtype=np.int64, axis=1)
    return take(np.array(task.labels), hstack([best] * len(levels)))


@further_answer(ManyClassTask, LOG_PROBABILITIES)
def _softmax(model: Model, X: Tensor, curves: Curves) -> Tensor:
    odds = op("Exp", curves.values - curves.values.max())
    return _sorted_by_label(model.task, odds / odds.sum())


# Level sets.


def _turning_point(curves: Curves) -> Tensor:
    grid = curves.grid
    first, last = curves.values.columns([0]), curves.values.columns([len(grid) - 1])
    crossing = where(last <= 0, grid[-1] - last, curves.position(np.zeros(1)))
    return where(first > 0, grid[0] - first, crossing)


@task_curves.register(LevelSetTask)
def _log_ratios(task: LevelSetTask, h: Curves, bias: Array) -> Curves:
    threshold = np.maximum(-bias, FAINT * np.abs(bias).max() or 1.0)
    grid, ratio = h.grid, maximum(h.values / threshold, FAINT)
    values = where(ratio.max() <= FAINT, grid - DISTANT, -op("Log", ratio))
    return Curves.of(grid, values).rearranged()


@curve_step(ShareMap)
def _share_map(step: ShareMap, curves: Curves) -> Curves:
    least = curves.values.min()
    depth = op("Log", op("Exp", least - curves.values).sum() / len(curves.grid)) - least
    beyond = depth - depth.clip(step.depths[0], step.depths[-1])
    turn = maximum(interp(depth, step.depths, step.positions) + beyond, DISTANT)
    return Curves(curves.grid, lambda j: curves.grid[j] - turn)


@task_answer.register(LevelSetTask)
def _inside(task: LevelSetTask, curves: Curves, levels: Array) -> Tensor:
    return (_turning_point(curves) >= task.warp(levels)).astype(np.int64) * 2 - 1


@further_answer(LevelSetTask, "score")
def _score(model: Model, X: Tensor, curves: Curves) -> Tensor:
    scores, basis = _turning_point(curves), model.kernel.basis.parts[0]
    if not isinstance(basis, NystromBasis):  # Only centres rank the distant rows.
        return scores
    nearest = squared_distances(embed(basis.embedding, X), basis.centers).min()
    return where(scores < DISTANT + 1, DISTANT - op("Sqrt", maximum(nearest, 0)), scores)
