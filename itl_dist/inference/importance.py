"""How much the answer at each level relies on each column."""

import numbers
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.fitted import Model, chunks

IMPORTANCE_ROWS = 20_000
"""More rows than this are sampled."""


def permutation_importance(model: Model, rows: Rows, repeats: int, seed: int | None) -> Array:
    """The rise in mean loss (columns, score levels) when a column is shuffled among the rows.

    The fields of a timestamp move together, and every column gets the same shuffles.
    """
    if not isinstance(repeats, numbers.Integral) or repeats < 1:
        raise InputError(f"n_repeats must be a positive integer, not {repeats!r}")
    random = np.random.default_rng(seed)
    orders = [random.permutation(len(rows)) for _ in range(repeats)]
    owners = np.array([field.column for field in model.encoder.fields], object)
    before, rises = _loss(model, rows), []
    for name in model.encoder.names:
        its_fields = owners == name
        shuffled = (
            replace(rows, X=np.where(its_fields, rows.X[order], rows.X)) for order in orders
        )
        rises.append(np.mean([_loss(model, copy) - before for copy in shuffled], axis=0))
    return np.array(rises)


def _loss(model: Model, rows: Rows) -> Array:
    sums = [
        part.weight @ model.task.level_losses(model.curves(part.X), part.y) for part in chunks(rows)
    ]
    return np.asarray(np.sum(sums, axis=0) / rows.weight.sum())
