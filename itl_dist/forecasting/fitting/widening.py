"""How much faster a forecaster's intervals must widen with the step than its kernel has them."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.tasks import Task

_POWERS = np.arange(11) / 20
"""Of the step. The errors of a random walk grow as the last."""
_ROWS = 30_000


def fit_widening(task: Task, curves: Curves, rows: Rows, steps: Array, horizon: int) -> Array:
    """A factor for each step, with a mean of 1: the power under which held-out rows lose least."""
    curves, rows, steps = curves[:_ROWS], rows[:_ROWS], steps[:_ROWS]
    options = np.arange(1, horizon + 1) ** _POWERS[:, None]
    options /= options.mean(axis=1, keepdims=True)
    losses = [
        rows.weight @ task.criterion(curves.stretched(factors[steps - 1]), rows.y)
        for factors in options
    ]
    return np.asarray(options[np.argmin(losses)])
