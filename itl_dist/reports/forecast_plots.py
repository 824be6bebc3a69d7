"""The public plots, given a forecaster. Each returns a chart, followed by its arguments."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.estimators.forecaster import InfiniteForecaster, rows_of
from itl_dist.forecasting import scenarios
from itl_dist.forecasting.tables import Request
from itl_dist.reports import charts, forecast_charts


def fan(model: InfiniteForecaster, X: Any, y: Any, levels: Array) -> tuple[Any, ...]:
    """The history and the forecast of the one series in X, or of the total of several."""
    forecaster, ahead = rows_of(model, X)
    if not len(ahead):
        raise InputError("X has no rows")
    scenarios.refuse_repeats(forecaster, ahead)
    periods, matrix = np.unique(ahead.periods), forecaster.matrix(ahead)
    if len(ahead.keys) == 1:
        answers = forecaster.model.answer(matrix, levels)[np.argsort(ahead.periods)]
    else:
        groups = pd.DataFrame({"period": ahead.periods})
        answers = scenarios.totals(
            forecaster, ahead, matrix, groups, list(levels), *Request().scenarios
        ).to_numpy()
    history = forecaster.history.of_keys(ahead.keys)
    observed = history.until(periods[-1], periods[-1] + 1 - history.first, 0)
    if y is not None:
        if np.shape(y) != (len(ahead),):
            raise InputError(f"X has {len(ahead):,} rows, but y has the shape {np.shape(y)}")
        observed = replace(observed, targets=observed.targets.astype(np.float64))
        observed.targets[ahead.series, ahead.periods - observed.first] = y
    return (
        forecast_charts.fan,
        forecaster,
        observed,
        periods,
        dict(zip(levels, answers.T, strict=True)),
    )


def calibration(
    model: InfiniteForecaster, X: Any, y: Any, weight: Any, by: str | int | None
) -> tuple[Any, ...]:
    """Each level's share of the rows, or the service in each segment of the column ``by``."""
    if by is None:
        return charts.calibration, model.task_type(), model.evaluate(X, y, weight)
    return forecast_charts.service_by_segment, model.evaluate(X, y, weight, by=str(by))[
        "by_segment"
    ]


def loss(model: InfiniteForecaster, X: Any, y: Any, weight: Any) -> tuple[Any, ...]:
    """The loss by step, beside the baselines'."""
    return forecast_charts.loss_by_step, model.evaluate(X, y, weight)["by_step"]


def contributions(model: InfiniteForecaster, X: Any, level: float | str | None) -> tuple[Any, ...]:
    """The parts of one row's answer."""
    parts = model.explain(X, level)
    if len(parts) != 1:
        raise InputError(f"plot_contributions draws one row, but X has {len(parts):,}")
    what = charts.answer_name(
        model.summary_["target"], (model.level or 0.5) if level is None else level
    )
    return (
        charts.contributions,
        list(parts.columns[1:]),
        parts.iloc[0, 0],
        parts.iloc[0, 1:].to_numpy(),
        what,
    )
