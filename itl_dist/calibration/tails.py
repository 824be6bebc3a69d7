"""The far tails of quantile curves, from targets that the model has not seen."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from itl_dist._util.hashing import even_offsets
from itl_dist._util.records import Array
from itl_dist._util.weighted import clear_gain
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import Step
from itl_dist.model.steps.tails import INNER_SHARE, ParetoTail, Side, tail_units
from itl_dist.model.tasks import Task

_TRAINING_ROWS = 16_000
_FEWEST_FRESH_ROWS = 2000
"""With fewer fresh rows than this, a model keeps its tails."""
_EXCESSES = 500
_FEWEST_EXCESSES = 40
_LAST_SUPPORTED = 0.01
"""Up to the level with this share of the rows beyond it, the curves know best."""
_LIGHTEST, _HEAVIEST = -0.05, 0.75
"""A lighter tail is served by the curves' normal one. At ξ = 1 the mean would be infinite."""
_CHECKED_ROWS = 10_000
_CAP_REPEATS = 3
_NO_LIMIT = 1e300


@held_out_fitter("tails")
def fit_tails(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """Where most targets lie on a floor, too few held-out ones are left, so training rows serve."""
    scale, rows, kept = model.task.scale, held_out.rows, evidence.kept("tails")
    if kept and evidence.sample is None and len(rows) < _FEWEST_FRESH_ROWS:
        return kept
    seen = evidence.sample or rows
    above = np.flatnonzero(seen.y > scale.low)
    if scale.floor is not None and 0 < len(above) < len(seen) / 2:
        rows = seen[above[:_TRAINING_ROWS]]
        return _heavy_tails(model.task, model.curves(rows.X), rows, seen.y)
    return _heavy_tails(model.task, held_out.through(model.curves, evidence.threads), rows, seen.y)


def _heavy_tails(task: Task, curves: Curves, rows: Rows, seen: Array) -> tuple[ParetoTail, ...]:
    """A tail for each side on which the targets' is heavy. ``seen`` has all known targets.

    Rows on a floor say nothing of the tail, and may be left out.
    """
    scale, floor = task.scale, task.scale.floor
    if (scale.y[1:][np.diff(scale.y) == 0] > scale.low).any() and not scale.step:
        return ()  # A smooth tail would pass over the other point masses.
    side, chance = Side(curves, scale, 1, floor), 1.0
    if floor is not None:
        above, chance = rows.y > scale.low, float(np.mean(seen > scale.low))
        side, rows = Side(curves[above], scale, 1, floor), rows[above]
    sides = [side] if floor is not None else [side, Side(curves, scale, -1, None)]
    tails = (_fit_tail(side, rows, seen, chance, task.constrained) for side in sides)
    return tuple(filter(None, tails))


def _fit_tail(
    side: Side, rows: Rows, seen: Array, chance: float, ordered: bool
) -> ParetoTail | None:
    if len(rows) < _FEWEST_EXCESSES:
        return None
    share = float(np.clip(_EXCESSES / len(rows), 0.02, 0.1))
    # An ordered tail starts at one level in all rows, whatever their chance to pass the floor.
    placed, factor = (replace(side, floor=None), chance) if ordered else (side, 1.0)
    inner, threshold = placed.at(placed.chance() * factor * [INNER_SHARE * share, share]).T
    line = _unit_line(side, inner, threshold) if ordered else None
    unit = tail_units(inner, threshold, line)
    offsets = even_offsets(len(rows)) - 0.5  # Spreads ties on a lattice.
    excess = side.sign * rows.y + side.scale.step * offsets - threshold
    beyond = (excess > 0) & (unit > 0)
    if beyond.sum() < _FEWEST_EXCESSES:
        return None
    shape, size = fit_pareto(excess[beyond] / unit[beyond], rows.weight[beyond])
    if shape < _LIGHTEST:
        return None
    start = min(share, _LAST_SUPPORTED / chance)
    limit = _NO_LIMIT if side.scale.step else upper_limit(side.sign * seen)
    shares = factor * share, factor * start
    tail = ParetoTail(side.scale, side.sign, placed.floor, *shares, shape, size, limit, line)
    return None if _does_harm(tail, start, side, rows) else tail


def _unit_line(side: Side, inner: Array, threshold: Array) -> tuple[float, float]:
    """The line in the threshold, never falling, that is nearest to the curves' usual units."""
    if side.floor is not None:  # A curve that is still on the floor must stay there.
        return -side.scale.low, 1.0
    moments = np.cov(threshold, threshold - inner)
    slope = float(np.clip(moments[0, 1] / (moments[0, 0] or 1.0), 0, 1))
    return float(np.mean(threshold - inner - slope * threshold)), slope


def _does_harm(tail: ParetoTail, start: float, side: Side, rows: Rows) -> bool:
    """Whether the tail clearly raises the pinball loss at levels within it.

    A target with a hard limit has excesses of very mixed sizes, which can look like a heavy tail.
    """
    side, rows = replace(side, curves=side.curves[:_CHECKED_ROWS]), rows[:_CHECKED_ROWS]
    shares = start * np.array([0.3, 0.1])

    def losses(curves: Curves) -> Array:
        excess = side.sign * rows.y[:, None] - replace(side, curves=curves).at(
            side.chance() * shares
        )
        return np.asarray((excess * ((excess > 0) / shares - 1)).sum(axis=1))

    return clear_gain(losses(tail(side.curves)), losses(side.curves), rows.weight, 3.0)


def upper_limit(y: Array) -> float:
    """The largest target if it repeats, as a cap does, and else a number that never binds."""
    return float(y.max()) if (y == y.max()).sum() >= _CAP_REPEATS else _NO_LIMIT


def fit_pareto(excess: Array, weight: Array) -> tuple[float, float]:
    """The most likely shape ξ ≤ `_HEAVIEST` and scale σ of a generalised Pareto distribution.

    For a given ratio ξ / σ, the best ξ is the mean of log(1 + ratio · excess).
    """
    unit = float(np.median(excess))
    excess, least = excess / unit, -0.99 * unit / excess.max()

    def profile(position: float) -> tuple[float, float, float]:
        ratio = float(least + np.exp(position)) or 1e-12
        logs = float(np.average(np.log1p(ratio * excess), weights=weight))
        shape = min(logs, _HEAVIEST)
        return np.log(shape / ratio) + (1 + 1 / shape) * logs, shape, shape / ratio

    best = minimize_scalar(lambda position: profile(position)[0], bounds=(-8, 3)).x
    _, shape, size = profile(best)
    return shape, size * unit
