"""Split-conformal intervals.

A row's score is the least t ≥ 0 for which its target lies in [Q(-t), Q(t)]. Among n exchangeable
scores, a new one is at most the ⌈(n + 1) c⌉-th smallest with probability at least c. That needs
a Q that does not depend on the scored rows, so Q keeps the calibration that `fit` gave it.
The same holds within each group, for that group's scores.
"""

import math
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.distribution import Distributions
from itl_dist.model.fitted import Conformal, Model, chunks
from itl_dist.model.steps.base import Groups

FEWEST_ROWS = 30
"""A calibration on fewer rows, of all or of one group, would be mostly noise."""


def before_fresh_rows(model: Model) -> Model:
    """The model with the steps that it had before `calibrate` gave it any fresh row."""
    return replace(model, steps=model.conformal.steps) if model.conformal else model


def conformal_scores(model: Model, rows: Rows) -> Array:
    """The score (n,) of each row, under a model that has not seen it."""
    scores = []
    for part in chunks(rows):
        each = Distributions.of(model, part.X)
        scores.append(np.maximum(np.maximum(each.first(part.y), -each.last(part.y)), 0))
    return np.concatenate(scores)


def conformal_reach(conformal: Conformal, coverage: float, groups: Groups | None) -> Array:
    """For each group, the t for which [Q(-t), Q(t)] holds a new target with this probability.

    A group with too few scores takes the t of all rows, and so does the last: rows of no group.
    """
    whole = _reach(conformal.scores, coverage)
    if whole is None:
        needed = math.ceil((coverage - 1e-9) / (1 - coverage))
        raise InputError(
            f"coverage {coverage:g} needs at least {needed:,} calibration rows, and calibrate "
            f"used {len(conformal.scores):,}: give it more, or ask for less"
        )
    reaches = np.full(groups.count if groups else 1, whole)
    for group in range(len(reaches) - 1):
        if len(scores := conformal.scores[conformal.groups == group]) >= FEWEST_ROWS:
            reaches[group] = _reach(scores, coverage) or whole
    return reaches


def _reach(scores: Array, coverage: float) -> float | None:
    # The margin keeps a product such as 20 × 0.95 from being rounded up past a whole number.
    rank = max(math.ceil((len(scores) + 1) * coverage - 1e-9), 1)
    # Q jumps at the score of a discrete target, and the interval must end past the jump.
    return float(scores[rank - 1]) + 1e-9 if rank <= len(scores) else None
