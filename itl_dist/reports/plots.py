"""The report's pictures as functions of a fitted estimator.

Each draws on ``ax``, or on a new pyplot figure, and returns the axes. Large inputs are sampled.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError
from itl_dist.estimators.base import InfiniteEstimator, model_of, predictor_of, sample_rows
from itl_dist.inference.answers import default_quantity
from itl_dist.inference.effects import check_effect_levels, effects
from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
from itl_dist.inference.metrics import Totals
from itl_dist.inference.representatives import SAMPLE_ROWS
from itl_dist.reports import charts
from itl_dist.reports.explanations import input_values
from itl_dist.reports.segments import segment_scores

_SCORED_ROWS = 200_000
_FAN_ROWS = 500


def plot_fan(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    *,
    along: str | int | None = None,
    levels: ArrayLike = charts.FAN_LEVELS,
    ax: Axes | None = None,
) -> Axes:
    """Bands between the answers at ``levels``, paired from the outside in, and any targets.

    Rows are in the order of the column ``along``, or of their middle answer.
    """
    fitted = predictor_of(model).model
    if not fitted.task.fans_out:
        raise InputError(
            f"{type(model).__name__} has no fan: its answers are not a range of values"
        )
    asked = fitted.task.check_levels(levels)
    if asked.ndim != 1 or len(asked) == 0:
        raise InputError(f"levels must be a list of numbers, not of shape {asked.shape}")
    rows = sample_rows(model, X, y, None, _FAN_ROWS, labelled=y is not None)
    ax, name = _axes(ax, 8), None if along is None else str(along)
    charts.fan(ax, fitted, rows.X, None if y is None else rows.y, name, asked)
    return ax


def plot_calibration(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of rows that each level delivers, overall or for segments of the column ``by``."""
    fitted, rows = predictor_of(model).model, sample_rows(model, X, y, sample_weight, _SCORED_ROWS)
    scores = Totals.of(fitted, rows).scores(fitted.task)
    if "coverage" not in scores:
        raise InputError("this model's levels promise no share of the rows: try plot_loss")
    if by is None:
        ax = _axes(ax)
        charts.calibration(ax, fitted.task, scores)
    else:
        groups, ax = segment_scores(fitted, rows, str(by)), _axes(ax, 8)
        charts.segments(ax, fitted.task, str(by), groups)
    return ax


def plot_loss(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The loss at each level, beside a constant's. For a classifier, this is its cost curve."""
    scores, ax = _scores(model, X, y, sample_weight), _axes(ax)
    charts.losses(ax, predictor_of(model).model.task, scores)
    return ax


def plot_rates(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A classifier's sensitivity and specificity by level, or the share of targets in the tube."""
    scores = _scores(model, X, y, sample_weight)
    if not charts.rates_by_level(scores):
        raise InputError(f"{type(model).__name__} has no rates by level: try plot_loss")
    ax = _axes(ax)
    charts.rates(ax, predictor_of(model).model.task, scores)
    return ax


def plot_importance(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The rise in each level's loss when one column is shuffled, for the leading columns."""
    fitted, rows = (
        predictor_of(model).model,
        sample_rows(model, X, y, sample_weight, IMPORTANCE_ROWS),
    )
    loss = np.array(Totals.of(fitted, rows).scores(fitted.task)["loss_by_level"])
    rises, ax = permutation_importance(fitted, rows, 3, 0), _axes(ax, 8)
    charts.importance(ax, fitted.task, fitted.encoder.names, rises, loss)
    return ax


def plot_convergence(model: InfiniteEstimator, *, ax: Axes | None = None) -> Axes:
    """The objective at each iteration of the fit's last solve."""
    solver, ax = model.summary_["solver"], _axes(ax)
    charts.convergence(ax, solver)
    return ax


def plot_rounds(model: InfiniteEstimator, *, ax: Axes | None = None) -> Axes:
    """The held-out loss after each round of the fit, and what each round added."""
    history = model.summary_.get("rounds")
    if not history:
        raise InputError("this model's fit recorded no rounds: try plot_convergence")
    ax = _axes(ax)
    charts.rounds(ax, history)
    return ax


def plot_effect(
    model: InfiniteEstimator,
    X: Any,
    column: str | int,
    *,
    levels: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean answer over the rows of X as one column varies, at levels that `explain` takes."""
    fitted = model_of(model)
    asked, _ = check_effect_levels(
        fitted, charts.effect_levels(fitted) if levels is None else levels
    )
    sample = sample_rows(model, X, None, None, SAMPLE_ROWS, labelled=False)
    [found] = effects(fitted, sample, [str(column)], asked, charts.MOST_CATEGORIES)
    ax = _axes(ax)
    charts.effect(ax, fitted, found)
    return ax


def plot_contributions(
    model: InfiniteEstimator,
    X: Any,
    level: float | str | None = None,
    *,
    background: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How each input moves the answer for the one row of X away from the base."""
    fitted, inputs = model_of(model), input_values(model, X)
    if len(inputs) != 1:
        raise InputError(f"plot_contributions draws one row, but X has {len(inputs):,}")
    level = default_quantity(fitted) if level is None else level
    base, *values = model.explain(X, level, background=background).iloc[0]
    names = [
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in inputs.to_dict("records")[0].items()
    ]
    target = charts.label(fitted.summary["target"] or "answer")
    what = f"{level} of {target}" if isinstance(level, str) else f"{target} at level {level:g}"
    ax = _axes(ax, 8)
    charts.contributions(ax, names, base, np.array(values), what)
    return ax


def _scores(model: InfiniteEstimator, X: Any, y: Any, weight: Any) -> charts.Scores:
    fitted = predictor_of(model).model
    return Totals.of(fitted, sample_rows(model, X, y, weight, _SCORED_ROWS)).scores(fitted.task)


def _axes(ax: Axes | None, width: float = 6) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It chooses a backend, which a server never needs.

    return pyplot.figure(figsize=(width, 4), layout="constrained").add_subplot()
