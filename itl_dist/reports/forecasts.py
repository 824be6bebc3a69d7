"""One HTML page about a forecaster: fans over history, and its scores by step."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from itl_dist._util.records import Array
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.scores import BAND, Forecasts
from itl_dist.reports import charts
from itl_dist.reports.charts import BLUE, GREY, LITERAL, ORANGE, Scores
from itl_dist.reports.html import picture, template

_SIZES = 1.0, 0.75, 0.5, 0.25
"""The series that get a fan lie at these ranks of size."""
_BANDS = (0.05, 0.95), (0.25, 0.75)


def render(forecaster: Forecaster, forecasts: Forecasts, panel: Panel, notes: Sequence[str]) -> str:
    """The page for some forecasts of a panel."""
    scores = forecasts.scores()
    half, first = (5.2, 3.6), forecasts.periods <= forecasts.periods.min() + forecaster.horizon - 1
    present, place = np.unique(forecasts.series[first], return_inverse=True)
    by_size = present[np.argsort(np.bincount(place, np.abs(forecasts.y[first])), kind="stable")]
    shown = dict.fromkeys(by_size[round(rank * (len(present) - 1))] for rank in _SIZES)
    fans = [
        picture(
            "Fan", (10.4, 2.6), _fan, forecaster, forecasts, panel, first & (forecasts.series == k)
        )
        for k in shown
    ]
    return template("forecasts.html").render(
        summary=forecaster.summary,
        horizon=forecaster.horizon,
        scores=scores,
        notes=notes,
        fans=fans,
        loss=picture("Loss by step", half, _loss_by_step, scores["by_step"]),
        band=picture("Coverage by step", half, _coverage_by_step, scores["by_step"]),
        calibration=picture("Calibration", half, charts.calibration, forecaster.task, scores),
    )


def _fan(ax: Axes, forecaster: Forecaster, forecasts: Forecasts, panel: Panel, rows: Array) -> None:
    series = forecasts.series[rows][:1]
    columns, periods = forecaster.columns, forecasts.periods[rows]
    length = min(max(4 * forecaster.horizon, 24), periods[-1] + 1 - panel.first)
    history = panel[series].until(periods[-1], length, 0)

    def times(periods: Array) -> Array:
        found = columns.clock.times(periods)
        return np.asarray(found if columns.clock.zone is None else found.tz_localize(None))

    x, answers = times(periods), dict(zip(forecasts.levels, forecasts.answers[rows].T, strict=True))
    # A band over a single period would have no width.
    for (low, high), shade in zip(_BANDS, colormaps["Blues"]([0.22, 0.45]), strict=True):
        name, width = f"{low:g} to {high:g}", 0 if len(x) > 1 else 8
        ax.fill_between(x, answers[low], answers[high], color=shade, linewidth=width, label=name)
    ax.plot(x, answers[0.5], color="#0b2f5e", linewidth=1.5, label="median")
    naive = forecasts.naive[rows][:, forecasts.levels == 0.5]
    ax.plot(x, naive, "--", color=GREY, linewidth=1, label="seasonal naive")
    past = times(history.first + np.arange(length))
    ax.plot(past, history.targets[0], ".-", color=ORANGE, ms=4, linewidth=0.7, label="observed")
    if past.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    keys = columns.key_columns(history.keys).items()
    title = ", ".join(f"{charts.label(name)} {charts.label(str(key[0]))}" for name, key in keys)
    ax.set_title(title, size=10, loc="left", **LITERAL)
    ax.set_ylabel(charts.label(forecaster.summary["target"]), **LITERAL)
    ax.margins(x=0.005)
    charts.finish(ax)
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))


def _loss_by_step(ax: Axes, by_step: Scores) -> None:
    ax.update_datalim([(1, 0)])
    _by_step(ax, by_step, "loss", "pinball loss")


def _coverage_by_step(ax: Axes, by_step: Scores) -> None:
    ax.axhline(BAND[1] - BAND[0], color=ORANGE, linewidth=1, label="promised")
    _by_step(ax, by_step, "band_coverage", "share of targets in the 90% band")


def _by_step(ax: Axes, by_step: Scores, name: str, meaning: str) -> None:
    ax.plot(by_step["step"], by_step[f"naive_{name}"], ".--", color=GREY, label="seasonal naive")
    ax.plot(by_step["step"], by_step[name], "o-", color=BLUE, ms=4, label="this model")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="periods ahead", ylabel=meaning)
    charts.finish(ax)
