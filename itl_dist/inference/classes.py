"""What follows from a classifier's probabilities: cheapest answers, and conformal sets.

Classes are in the sorted order of their labels, which is that of ``classes_``.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import row_hashes, uniform
from itl_dist._util.records import Array
from itl_dist.inference.answers import RowFunction, check_coverage, declared
from itl_dist.model.fitted import Model
from itl_dist.model.steps.classes import SetScores
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.labels import NEW_CLASS

_SURE = 0.999


def classes_of(model: Model) -> tuple[Array, list[str]]:
    """The labels, and the text of each."""
    task, order = cast(ManyClassTask, model.task), _order(model)
    return np.array(task.labels)[order], [task.spellings[k] for k in order]


def true_classes(model: Model, y: Array) -> tuple[Array, Array]:
    """Each row's position (n,) among `classes_of`, and whether it has one of them."""
    numbers = model.task.tree_targets(y).astype(np.intp)
    return np.argsort(_order(model))[numbers], numbers != NEW_CLASS


def log_probabilities(model: Model, asker: str) -> RowFunction:
    """(n, classes). ``asker`` is for the error."""
    function = declared(model, "log_probabilities", asker)
    order = _order(model)
    return lambda X: function(X)[:, order]


def probabilities(model: Model, asker: str) -> RowFunction:
    """(n, classes)."""
    function = log_probabilities(model, asker)
    return lambda X: np.exp(function(X))


def cheapest(model: Model, cost_matrix: Any, asker: str) -> RowFunction:
    """The labels (n,) of least expected cost, where ``cost_matrix[true, answered]`` is paid."""
    chances, labels = probabilities(model, asker), classes_of(model)[0]
    try:
        costs = np.asarray(cost_matrix, np.float64)
    except (TypeError, ValueError):
        raise InputError("cost_matrix must be a square table of numbers") from None
    if costs.shape != (len(labels), len(labels)):
        raise InputError(
            f"cost_matrix has the shape {costs.shape}, but the model has {len(labels)} classes: "
            "give a row for each true class and a column for each answer"
        )
    if not np.isfinite(costs).all():
        raise InputError("cost_matrix holds a missing or infinite value")
    return lambda X: labels[np.einsum("ik,kj->ij", chances(X), costs).argmin(axis=1)]


def set_scores(logs: Array, X: Array) -> Array:
    """Log-probabilities (n, classes) of encoded rows, with those near 0 ordered by a hash of X.

    How far past `_SURE` a probability lies says nothing, and changes with every further row that
    a model learns from. Held-out rows were scored by a model that had learned from fewer.
    """
    draws = uniform(row_hashes(np.nan_to_num(X)), 0)[:, None]
    return np.where(logs > math.log(_SURE), draws, logs)


def sets(model: Model, coverage: float, asker: str) -> Callable[[Array], Array]:
    """Which classes (n, classes) are in each row's set: those with a high enough score.

    Among n exchangeable scores, a new one is at least the ⌈(n + 1) c⌉-th largest with probability
    at least c. With too few scores for that, a set has every class.
    """
    logs = log_probabilities(model, asker)
    check_coverage(coverage)
    if (step := model.curves.find(SetScores)) is None:
        raise InputError(
            f"{asker} needs rows that the fit has not seen, and this model has kept none: "
            "calibrate it on some, or fit it again with calibration"
        )
    rank = max(math.ceil((len(step.scores) + 1) * coverage - 1e-9), 1)
    least = step.scores[-rank] if rank <= len(step.scores) else -np.inf
    return lambda X: set_scores(logs(X), X) >= least


def _order(model: Model) -> Array:
    return np.argsort(np.array(cast(ManyClassTask, model.task).labels))
