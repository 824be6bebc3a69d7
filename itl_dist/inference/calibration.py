"""Calibration of a fitted model on fresh rows, and split-conformal intervals.

A row's score is the least t ≥ 0 for which its target lies in [Q(-t), Q(t)]. Among n exchangeable
scores, a new one is at most the ⌈(n + 1) c⌉-th smallest with probability at least c. That needs
a Q that does not depend on the scored rows, so Q keeps the calibration that `fit` gave it.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError, ItlWarning
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Adjustment, Curves, adjust
from itl_dist.model.fitted import Conformal, Model, chunks

CALIBRATION_ROWS = 100_000
"""More rows than this are sampled, which bounds both memory and the stored scores."""
FEWEST_ROWS = 30
"""Adjustments fitted to fewer rows would be mostly noise."""


def ordered_curves(model: Model, X: Array) -> Curves:
    """The rearranged curves of encoded rows, before any calibration."""
    values = [model.ordered(model.basis.features(chunk)).values for chunk in chunks(X)]
    return Curves(model.anchors.grid, np.vstack(values))


def recalibrate(model: Model, rows: Rows) -> Model:
    """The model with its adjustments fitted anew, to rows that are in random order."""
    if len(rows) < FEWEST_ROWS:
        text = f"{len(rows)} rows are too few to adjust the answers, which needs {FEWEST_ROWS}"
        warnings.warn(f"{text}: predict stays as it was", ItlWarning, stacklevel=3)
        return model
    weight = rows.weight / rows.weight.mean()
    adjustments = model.task.calibrate(ordered_curves(model, rows.X), rows.y, weight)
    if not adjustments:
        raise InputError("this model's levels have nothing to calibrate on these rows")
    summary = model.summary | {"calibration_rows": len(rows)}
    return replace(model, calibration=adjustments, summary=summary)


def caught_up(model: Model, before: Curves, rows: Rows) -> tuple[Adjustment, ...]:
    """Adjustments for a model that has learned the newest rows since it gave them ``before``.

    Those curves give out-of-sample errors, but the errors include a drift that the model has since
    learned. To avoid correcting it twice, they are first shifted by the model's mean change.
    """
    moves = ordered_curves(model, rows.X).values - before.values
    moved = Curves(before.grid, before.values + np.average(moves, axis=0, weights=rows.weight))
    return model.task.calibrate(moved.rearranged(), rows.y, rows.weight)


def fixed_curves(model: Model, X: Array) -> Curves:
    """Curves under the calibration that the model had before it saw any fresh row."""
    return adjust(ordered_curves(model, X), (model.conformal or model).calibration)


def with_scores(model: Model, first: Array, last: Array) -> Model:
    """The model with the scores of targets that `fixed_curves` take from ``first`` to ``last``."""
    scores = np.sort(np.maximum(np.maximum(first, -last), 0))
    if beyond := int(np.isinf(scores).sum()):
        text = f"{beyond:,} of the {len(scores):,} targets lie where the model allows no value"
        warnings.warn(f"{text}, so the widest intervals are unbounded", ItlWarning, stacklevel=3)
    return replace(model, conformal=Conformal((model.conformal or model).calibration, scores))


def conformal_reach(conformal: Conformal, coverage: float) -> float:
    """The t for which [Q(-t), Q(t)] holds a new target with at least this probability."""
    count = len(conformal.scores)
    # The margin keeps a product such as 20 × 0.95 from being rounded up past a whole number.
    rank = max(math.ceil((count + 1) * coverage - 1e-9), 1)
    if rank > count:
        needed = math.ceil((coverage - 1e-9) / (1 - coverage))
        raise InputError(
            f"coverage {coverage:g} needs at least {needed:,} calibration rows, and calibrate "
            f"used {count:,}: give it more, or ask for less"
        )
    # Q jumps at the score of a discrete target, and the interval must end past the jump.
    return float(conformal.scores[rank - 1]) + 1e-9
