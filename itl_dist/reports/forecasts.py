"""One HTML page about a forecaster: fans over history, and its scores by step and by segment."""

from collections.abc import Sequence

import numpy as np

from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.trials import NAIVE, Forecasts
from itl_dist.reports import charts, forecast_charts
from itl_dist.reports.charts import Scores
from itl_dist.reports.html import picture, template

_SIZES = 1.0, 0.75, 0.5, 0.25
"""The series that get a fan lie at these ranks of size."""
_LEVELS = 0.05, 0.25, 0.5, 0.75, 0.95


def render(
    forecaster: Forecaster, forecasts: Forecasts, panel: Panel, scores: Scores, notes: Sequence[str]
) -> str:
    """The page for some forecasts of a panel, and their scores."""
    half, first = (5.2, 3.6), forecasts.periods <= forecasts.periods.min() + forecaster.horizon - 1
    present, place = np.unique(forecasts.series[first], return_inverse=True)
    by_size = present[np.argsort(np.bincount(place, np.abs(forecasts.y[first])), kind="stable")]
    fans = []
    for series in dict.fromkeys(by_size[round(rank * (len(present) - 1))] for rank in _SIZES):
        rows = first & (forecasts.series == series)
        answers = dict(zip(forecasts.levels, forecasts.quantiles()[rows].T, strict=True))
        naive = forecasts.quantiles(NAIVE)[rows][:, forecasts.levels == 0.5]
        drawn = (
            panel[series : series + 1],
            forecasts.periods[rows],
            {it: answers[it] for it in _LEVELS},
        )
        fans.append(picture("Fan", (10.4, 2.6), forecast_charts.fan, forecaster, *drawn, naive))
    by_step, by_segment = scores["by_step"], scores.get("by_segment")
    height = 1.2 + 0.25 * min(len(by_segment["rows"]), charts.MOST_CATEGORIES) if by_segment else 0
    return template("forecasts.html").render(
        summary=forecaster.summary,
        horizon=forecaster.horizon,
        scores=scores,
        notes=notes,
        fans=fans,
        by_step=[
            picture("Loss by step", half, forecast_charts.loss_by_step, by_step),
            picture("Bias by step", half, forecast_charts.bias_by_step, by_step),
            picture("Coverage by step", half, forecast_charts.coverage_by_step, by_step),
            picture("Calibration", half, charts.calibration, forecaster.task, scores),
        ],
        service=by_segment
        and picture(
            "Service by segment", (10.4, height), forecast_charts.service_by_segment, by_segment
        ),
    )
