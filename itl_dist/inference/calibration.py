"""Calibration of a fitted model on fresh rows, and split-conformal intervals.

A row's score is the least t ≥ 0 for which its target lies in [Q(-t), Q(t)]. Among n exchangeable
scores, a new one is at most the ⌈(n + 1) c⌉-th smallest with probability at least c. That needs
a Q that does not depend on the scored rows, so Q keeps the calibration that `fit` gave it.
The same holds within each group, for that group's scores.
"""

import math
import warnings
from dataclasses import replace

import numpy as np

from itl_dist._util.errors import InputError, ItlWarning
from itl_dist._util.records import Array
from itl_dist.data.columns import match_columns
from itl_dist.data.rows import Rows
from itl_dist.inference.distribution import distributions, require_quantiles
from itl_dist.inference.rates import group_factors
from itl_dist.inference.shapes import fit_floor, fit_shape, fit_tails, floor_of
from itl_dist.model.curves import Curves, GroupMaps, adjust
from itl_dist.model.fitted import Conformal, Model, chunks
from itl_dist.model.refinements import ParetoTail
from itl_dist.model.tasks.quantile import QuantileTask

CALIBRATION_ROWS = 100_000
"""More rows than this are sampled, which bounds both memory and the stored scores."""
FEWEST_ROWS = 30
"""Adjustments fitted to fewer rows would be mostly noise."""
MAX_GROUPS = 1000
_TAIL_ROWS = 16_000
_NEW_TAIL_ROWS = 2000
"""With fewer fresh rows than this, a model keeps its tails."""


def ordered_curves(model: Model, X: Array) -> Curves:
    """The rearranged curves of encoded rows, before any calibration."""
    values = [model.ordered(model.basis.features(chunk)).values for chunk in chunks(X)]
    return Curves(model.anchors.grid, np.vstack(values))


def recalibrate(model: Model, rows: Rows, by: str | int | None = None) -> Model:
    """The model, calibrated on rows in random order, and within each group of the column ``by``.

    A model of quantiles also keeps the rows' conformal scores.
    """
    if model.forecast is not None:
        raise InputError("a forecaster is calibrated by its fit alone: fit it again")
    conformal = isinstance(model.task, QuantileTask)
    if conformal:
        require_quantiles(model, "calibrate")
    field = None if by is None else _group_field(model, rows.X, str(by))
    if len(rows) < FEWEST_ROWS:
        text = f"{len(rows)} rows are too few to adjust the answers, which needs {FEWEST_ROWS}"
        warnings.warn(f"{text}: predict stays as it was", ItlWarning, stacklevel=3)
        adjusted = model
    else:
        adjusted = _adjusted(model, replace(rows, weight=rows.weight / rows.weight.mean()), field)
    if not conformal:
        return adjusted
    return replace(adjusted, conformal=_conformal(model, rows, adjusted.group_maps))


def grouping_column(model: Model) -> str | None:
    """The column by which the model is calibrated, if any."""
    field = model.group_maps.field if model.group_maps else None
    return None if field is None else model.encoder.fields[field].column


def _group_field(model: Model, X: Array, by: str) -> int:
    encoder = model.encoder
    try:
        [name] = match_columns(encoder.names, [by])
    except InputError as error:
        raise InputError(f"by must name one of the model's inputs: {error}") from None
    field = [field.column for field in encoder.fields].index(name)
    if encoder.columns[encoder.names.index(name)].kind == "timestamp":
        raise InputError(f"by: column {name!r} holds times, not groups")
    if model.exposure and field == model.exposure.field:
        raise InputError(f"by: column {name!r} is the exposure, to which means are in proportion")
    if model.monotone and field in [each.field for each in model.monotone.constraints]:
        raise InputError(
            f"by: column {name!r} is in monotonic_cst, and calibrating its values apart would "
            "break their order"
        )
    count = len(_group_values(X, field))
    if count > MAX_GROUPS:
        raise InputError(f"by: column {name!r} has {count:,} groups; the limit is {MAX_GROUPS:,}")
    if count in (0, len(X)):
        raise InputError(f"by: no two rows share a value of column {name!r}, so it makes no groups")
    return field


def _group_values(X: Array, field: int | None) -> Array:
    return np.empty(0) if field is None else np.unique(X[~np.isnan(X[:, field]), field])


def _adjusted(model: Model, rows: Rows, field: int | None) -> Model:
    summary = model.summary | {"calibration_rows": len(rows)}
    if model.exposure is not None:
        # Moving levels would undo the mean's proportion to exposure, so only rates move.
        values = _group_values(rows.X, field)
        maps = GroupMaps(field, values, np.tile(model.anchors.grid, (len(values) + 1, 1)))
        factors = group_factors(model, rows, maps.groups(rows.X), len(values) + 1)
        exposure = replace(model.exposure, factors=factors)
        return replace(model, exposure=exposure, group_maps=maps, summary=summary)
    curves = ordered_curves(model, rows.X)
    adjustments = model.task.calibrate(curves, rows.y, rows.weight)
    if not adjustments:
        raise InputError("this model's levels have nothing to calibrate on these rows")
    tails = tuple(step for step in model.calibration if isinstance(step, ParetoTail))
    model = replace(model, calibration=adjustments, group_maps=None, summary=summary)
    model = refined(model, curves, rows)
    if tails and len(rows) < _NEW_TAIL_ROWS:
        steps = tuple(step for step in model.calibration if not isinstance(step, ParetoTail))
        model = replace(model, calibration=steps + tails)
    if field is None and model.monotone is None:
        return model
    return replace(model, group_maps=_group_maps(model, rows, field))


def _group_maps(model: Model, rows: Rows, field: int | None) -> GroupMaps:
    """A map for all rows, which makes up for any constraints, and from there one for each group."""
    task, curves = model.task, _all_curves(model, rows.X)
    grid = whole = curves.grid
    if model.monotone is not None:
        whole = task.match_levels(curves, rows.y, rows.weight)
        curves = Curves(grid, curves.at(whole))
    values, positions = _group_values(rows.X, field), []
    for value in values:
        group = rows.X[:, field] == value
        own = task.match_levels(curves[group], rows.y[group], rows.weight[group])
        positions.append(Curves(grid, whole[None]).at(own)[0])
    return GroupMaps(field, values, np.array([*positions, whole]))


def _all_curves(model: Model, X: Array) -> Curves:
    parts = [model.curves(chunk) for chunk in chunks(X)]
    return Curves(parts[0].grid, np.vstack([part.values for part in parts]), parts[0].plain)


def caught_up(model: Model, before: Curves, rows: Rows) -> Curves:
    """The curves on which to calibrate a model that has learned the rows since it gave ``before``.

    Those curves give out-of-sample errors, but the errors include a drift that the model has since
    learned. To avoid correcting it twice, they are first shifted by the model's mean change.
    """
    moves = ordered_curves(model, rows.X).values - before.values
    moved = Curves(before.grid, before.values + np.average(moves, axis=0, weights=rows.weight))
    return moved.rearranged()


def refined(model: Model, curves: Curves, rows: Rows, sample: Rows | None = None) -> Model:
    """A calibrated model of quantiles, with the shape and the tails of some fresh rows.

    ``curves`` are those rows', before calibration. Where most targets lie on a floor, few fresh
    rows are left for the tail, and it is fitted to the training rows in ``sample``.
    """
    task = model.task
    if not (isinstance(task, QuantileTask) and model.calibration):
        return model
    curves = adjust(curves, model.calibration)
    shape = fit_floor(task.scale, curves, rows) or fit_shape(task, curves, rows)
    model = replace(model, calibration=model.calibration + shape)
    if task.exposure_column is not None:
        return model  # Its tail is that of its claims.
    curves, seen = adjust(curves, shape), rows if sample is None else sample
    above = np.flatnonzero(seen.y > task.scale.low)
    if floor_of(task.scale) is not None and 0 < len(above) < len(seen) / 2:
        rows = seen[above[:_TAIL_ROWS]]
        curves = model.unconstrained(rows.X)
    tails = fit_tails(task.scale, curves, rows, seen.y)
    return replace(model, calibration=model.calibration + tails)


def before_fresh_rows(model: Model) -> Model:
    """The model under the calibration that it had before it saw any fresh row."""
    return replace(model, calibration=(model.conformal or model).calibration, group_maps=None)


def _conformal(model: Model, rows: Rows, maps: GroupMaps | None) -> Conformal:
    fixed = before_fresh_rows(model)
    each = distributions(fixed, _all_curves(fixed, rows.X))
    scores = np.maximum(np.maximum(each.first(rows.y), -each.last(rows.y)), 0)
    if beyond := int(np.isinf(scores).sum()):
        text = f"{beyond:,} of the {len(scores):,} targets lie where the model allows no value"
        warnings.warn(f"{text}, so the widest intervals are unbounded", ItlWarning, stacklevel=4)
    order = np.argsort(scores)
    return Conformal(fixed.calibration, scores[order], maps.groups(rows.X)[order] if maps else None)


def conformal_reach(conformal: Conformal, coverage: float, maps: GroupMaps | None) -> Array:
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
    reaches = np.full(len(maps.positions) if maps else 1, whole)
    for group in range(len(reaches) - 1):
        if len(scores := conformal.scores[conformal.groups == group]) >= FEWEST_ROWS:
            reaches[group] = _reach(scores, coverage) or whole
    return reaches


def _reach(scores: Array, coverage: float) -> float | None:
    # The margin keeps a product such as 20 × 0.95 from being rounded up past a whole number.
    rank = max(math.ceil((len(scores) + 1) * coverage - 1e-9), 1)
    # Q jumps at the score of a discrete target, and the interval must end past the jump.
    return float(scores[rank - 1]) + 1e-9 if rank <= len(scores) else None
