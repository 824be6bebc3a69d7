"""The pictures of a forecaster, each drawn on given axes."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from itl_dist._util.records import Array
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.scores import BAND, SERVICE_LEVELS
from itl_dist.forecasting.trials import MODEL, NAIVE, RECENT
from itl_dist.reports import charts
from itl_dist.reports.charts import BLUE, GREY, LITERAL, ORANGE, Scores

GREEN = "#2f855a"


def fan(
    ax: Axes,
    forecaster: Forecaster,
    observed: Panel,
    periods: Array,
    answers: Mapping[float, Array],
    naive: Array | None = None,
) -> None:
    """Bands between the answers by level, after the total of the ``observed`` series."""
    columns, levels = forecaster.columns, sorted(answers)
    length = min(max(4 * forecaster.horizon, 24), periods[-1] + 1 - observed.first)
    history = observed.until(periods[-1], length, 0)
    times = columns.clock.times if columns.clock.unit == "number" else columns.clock.dates
    x, past = np.asarray(times(periods)), np.asarray(times(history.first + np.arange(length)))
    for k, shade in enumerate(colormaps["Blues"](np.linspace(0.2, 0.5, len(levels) // 2))):
        low, high = levels[k], levels[-1 - k]
        width = 0 if len(x) > 1 else 8  # A band over a single period would have no width.
        ax.fill_between(
            x,
            answers[low],
            answers[high],
            color=shade,
            linewidth=width,
            label=f"{low:g} to {high:g}",
        )
    if len(levels) % 2:
        middle = levels[len(levels) // 2]
        ax.plot(
            x,
            answers[middle],
            color="#0b2f5e",
            linewidth=1.5,
            label="median" if middle == 0.5 else f"{middle:g}",
        )
    if naive is not None:
        ax.plot(x, naive, "--", color=GREY, linewidth=1, label=NAIVE)
    total = np.where(
        np.isnan(history.targets).all(axis=0), np.nan, np.nansum(history.targets, axis=0)
    )
    ax.plot(past, total, ".-", color=ORANGE, ms=4, linewidth=0.7, label="observed")
    if past.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    keys = columns.key_columns(history.keys[:1]).items()
    title = ", ".join(f"{charts.label(name)} {charts.label(str(key[0]))}" for name, key in keys)
    ax.set_title(
        title if len(history.keys) == 1 else f"total of {len(history.keys):,} series",
        size=10,
        loc="left",
        **LITERAL,
    )
    ax.set_ylabel(charts.label(forecaster.summary["target"]), **LITERAL)
    ax.margins(x=0.005)
    charts.finish(ax)
    ax.legend(frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1))


def loss_by_step(ax: Axes, by_step: Scores) -> None:
    """The pinball loss, beside both baselines'."""
    ax.update_datalim([(1, 0)])
    ax.plot(by_step["step"], by_step["naive_loss"], ".--", color=GREY, label=NAIVE)
    ax.plot(by_step["step"], by_step["recent_loss"], ".--", color=GREEN, label=RECENT)
    _by_step(ax, by_step, "loss", "pinball loss")


def coverage_by_step(ax: Axes, by_step: Scores) -> None:
    """The share of the targets in the central band."""
    ax.axhline(BAND[1] - BAND[0], color=ORANGE, linewidth=1, label="promised")
    ax.plot(by_step["step"], by_step["naive_band_coverage"], ".--", color=GREY, label=NAIVE)
    _by_step(ax, by_step, "band_coverage", "share of targets in the 90% band")


def bias_by_step(ax: Axes, by_step: Scores) -> None:
    """How far the means are above the targets, as a share of those."""
    ax.axhline(0, color=ORANGE, linewidth=1, label="no bias")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _by_step(ax, by_step, "bias", "mean forecast over demand")


def service_by_segment(ax: Axes, by_segment: Scores) -> None:
    """The share of periods whose demand each service level covered, in the largest segments."""
    shown = np.sort(np.argsort(by_segment["rows"], kind="stable")[-charts.MOST_CATEGORIES :])
    for level, color, size in zip(SERVICE_LEVELS, (BLUE, ORANGE), (9, 5), strict=True):
        ax.axvline(level, color=color, linewidth=1, linestyle="--")
        achieved = np.array(by_segment[f"service_{level:g}"], float)[shown]
        ax.plot(
            achieved, np.arange(len(shown)), "o", color=color, ms=size, label=f"at level {level:g}"
        )
    ax.set_yticks(
        np.arange(len(shown)), [charts.label(by_segment["segment"][k]) for k in shown], **LITERAL
    )
    ax.set(xlabel="service achieved; the dashes are the promise", ylim=(len(shown) - 0.5, -0.5))
    charts.finish(ax)
    ax.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def _by_step(ax: Axes, by_step: Scores, name: str, meaning: str) -> None:
    ax.plot(by_step["step"], np.array(by_step[name], float), "o-", color=BLUE, ms=4, label=MODEL)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="periods ahead", ylabel=meaning)
    charts.finish(ax)
