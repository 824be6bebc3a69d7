"""The report's pictures as functions of a fitted estimator.

Each draws on ``ax``, or on a new pyplot figure, and returns the axes. Large inputs are sampled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError
from itl_dist.estimators.base import InfiniteEstimator, model_of, sample_rows
from itl_dist.estimators.forecaster import InfiniteForecaster
from itl_dist.inference.answers import default_quantity
from itl_dist.inference.effects import check_effect_levels, effects
from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
from itl_dist.inference.metrics import Totals
from itl_dist.inference.representatives import SAMPLE_ROWS
from itl_dist.reports import charts, families, forecast_plots
from itl_dist.reports.explanations import input_values
from itl_dist.reports.segments import segment_scores

AnyEstimator = InfiniteEstimator | InfiniteForecaster

_SCORED_ROWS = 200_000
_FAN_ROWS = 500


def plot_fan(
    model: AnyEstimator,
    X: Any,
    y: Any = None,
    *,
    along: str | int | None = None,
    levels: ArrayLike = charts.FAN_LEVELS,
    ax: Axes | None = None,
) -> Axes:
    """Bands between the answers at ``levels``, paired from the outside in, and any targets.

    Rows are in the order of the column ``along``, or of their middle answer. A forecaster's follow
    the history of their series, and those of several series are totalled.
    """
    if isinstance(model, InfiniteForecaster):
        asked = np.unique(model.task_type().check_levels(levels))
        return _drawn(ax, *forecast_plots.fan(model, X, y, asked), width=9)
    fitted = model_of(model)
    if not fitted.task.fans_out:
        raise InputError(
            f"{type(model).__name__} has no fan: its answers are not a range of values"
        )
    asked = fitted.task.check_levels(levels)
    if asked.ndim != 1 or len(asked) == 0:
        raise InputError(f"levels must be a list of numbers, not of shape {asked.shape}")
    rows = sample_rows(model, X, y, None, _FAN_ROWS, labelled=y is not None)
    name, targets = None if along is None else str(along), None if y is None else rows.y
    return _drawn(ax, charts.fan, fitted, rows.X, targets, name, asked, width=8)


def plot_calibration(
    model: AnyEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: str | int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of rows that each level delivers, overall or for segments of the column ``by``."""
    if isinstance(model, InfiniteForecaster):
        return _drawn(ax, *forecast_plots.calibration(model, X, y, sample_weight, by))
    fitted, rows = model_of(model), sample_rows(model, X, y, sample_weight, _SCORED_ROWS)
    scores = Totals.of(fitted, rows).scores(fitted.task)
    if "coverage" not in scores:
        raise InputError("this model's levels promise no share of the rows: try plot_loss")
    if by is None:
        return _drawn(ax, charts.calibration, fitted.task, scores)
    groups = segment_scores(fitted, rows, str(by))
    return _drawn(ax, charts.segments, fitted.task, str(by), groups, width=8)


def plot_loss(
    model: AnyEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The loss at each level, beside a constant's. For a classifier, this is its cost curve.

    For a forecaster, it is the loss at each step, beside that of two baselines.
    """
    if isinstance(model, InfiniteForecaster):
        return _drawn(ax, *forecast_plots.loss(model, X, y, sample_weight))
    return _drawn(ax, charts.losses, model_of(model).task, _scores(model, X, y, sample_weight))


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
    return _drawn(ax, charts.rates, model_of(model).task, scores)


def plot_importance(
    model: InfiniteEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The rise in each level's loss when one column is shuffled, for the leading columns."""
    fitted, rows = model_of(model), sample_rows(model, X, y, sample_weight, IMPORTANCE_ROWS)
    loss = np.array(Totals.of(fitted, rows).scores(fitted.task)["loss_by_level"])
    rises = permutation_importance(fitted, rows, 3, 0)
    return _drawn(ax, charts.importance, fitted.task, fitted.encoder.names, rises, loss, width=8)


def plot_path(model: InfiniteEstimator, *, ax: Axes | None = None) -> Axes:
    """A LASSO's coefficients as the penalty falls, each for one deviation of its column."""
    return _drawn(ax, families.path, model_of(model), width=8)


def plot_confusion(
    model: InfiniteEstimator, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """For each true class, the share of its rows that get each answer."""
    rows = sample_rows(model, X, y, sample_weight, _SCORED_ROWS)
    return _drawn(ax, families.confusion, model_of(model), rows)


def plot_survival(
    model: InfiniteEstimator, X: Any, y: Any, sample_weight: Any = None, *, ax: Axes | None = None
) -> Axes:
    """For a censored target, the share that lasts beyond each time: predicted, and observed."""
    rows = sample_rows(model, X, y, sample_weight, _SCORED_ROWS)
    return _drawn(ax, families.survival, model_of(model), rows, width=8)


def plot_convergence(model: AnyEstimator, *, ax: Axes | None = None) -> Axes:
    """The objective at each iteration of the fit's last solve."""
    return _drawn(ax, charts.convergence, model.summary_["solver"])


def plot_rounds(model: AnyEstimator, *, ax: Axes | None = None) -> Axes:
    """The held-out loss after each round of the fit, and what each round added."""
    history = model.summary_.get("rounds")
    if not history:
        raise InputError("this model's fit recorded no rounds: try plot_convergence")
    return _drawn(ax, charts.rounds, history)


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
    return _drawn(ax, charts.effect, fitted, found)


def plot_contributions(
    model: AnyEstimator,
    X: Any,
    level: float | str | None = None,
    *,
    background: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """How each input moves the answer for the one row of X away from the base."""
    if isinstance(model, InfiniteForecaster):
        if background is not None:
            raise InputError("a forecaster takes no background: it compares a row with its series")
        return _drawn(ax, *forecast_plots.contributions(model, X, level), width=8)
    fitted, inputs = model_of(model), input_values(model, X)
    if len(inputs) != 1:
        raise InputError(f"plot_contributions draws one row, but X has {len(inputs):,}")
    level = default_quantity(fitted) if level is None else level
    base, *values = model.explain(X, level, background=background).iloc[0]
    names = [
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in inputs.to_dict("records")[0].items()
    ]
    what = charts.answer_name(fitted.summary["target"], level)
    return _drawn(ax, charts.contributions, names, base, np.array(values), what, width=8)


def _scores(model: InfiniteEstimator, X: Any, y: Any, weight: Any) -> charts.Scores:
    fitted = model_of(model)
    return Totals.of(fitted, sample_rows(model, X, y, weight, _SCORED_ROWS)).scores(fitted.task)


def _drawn(ax: Axes | None, chart: Callable[..., None], *arguments: Any, width: float = 6) -> Axes:
    """The axes, or a new figure's, after ``chart(axes, *arguments)``."""
    if ax is None:
        from matplotlib import pyplot  # It chooses a backend, which a server never needs.

        ax = pyplot.figure(figsize=(width, 4), layout="constrained").add_subplot()
    chart(ax, *arguments)
    return ax
