"""One HTML page about live predictions and their actuals, with no scripts and nothing to fetch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from itl_dist.reports.charts import BLUE, GREY, LITERAL, ORANGE, finish, label
from itl_dist.reports.html import picture, template

Findings = Mapping[str, Any]

_SIZE = 10.4, 2.9
_MOST_TICKS = 6


def render(findings: Findings, headline: str, tables: Mapping[str, Sequence[Findings]]) -> str:
    """The page for the monitor's findings, and their ``tables`` by title."""
    pictures = []
    for found in findings.get("targets", [findings]):
        if found["window"] is None:
            continue
        if "coverage" in found["window"]:
            pictures.append(picture("Coverage by period", _SIZE, _coverage, found))
        pictures.append(picture("Loss by period", _SIZE, _loss, found))
    return template("monitoring.html").render(
        findings=findings, headline=headline, tables=tables, pictures=pictures
    )


def _coverage(ax: Axes, findings: Findings) -> None:
    """The interval's coverage, or else each level's, against what it promises."""
    periods = findings["periods"]
    if interval := findings["interval"]:
        shares = [period["interval_coverage"] for period in periods]
        lines = [(f"{interval[0]:g} to {interval[1]:g}", interval[1] - interval[0], shares)]
    else:
        lines = [
            (f"level {level:g}", level, [period["coverage"][k] for period in periods])
            for k, level in enumerate(findings["levels"])
        ]
    for k, (name, promised, shares) in enumerate(lines):
        ax.plot(shares, ".-", color=f"C{k}" if k else BLUE, label=name, clip_on=False)
        ax.axhline(
            promised, color=GREY, linestyle="--", linewidth=1, label=None if k else "promised"
        )
    ax.set_ylim(top=1)
    ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    _period_axis(ax, findings, "coverage")


def _loss(ax: Axes, findings: Findings) -> None:
    losses = [period["loss"] for period in findings["periods"]]
    ax.plot(losses, ".-", color=BLUE, label="mean over the levels")
    ax.set_ylim(0, 1.08 * max(losses) or 1)
    _period_axis(ax, findings, "loss")


def _period_axis(ax: Axes, findings: Findings, what: str) -> None:
    names = [period["period"] for period in findings["periods"]]
    window = findings["window"]["periods"]
    shade = ORANGE if findings["alarms"] else GREY
    end = len(names) - 0.5
    ax.axvspan(end - window, end, color=shade, alpha=0.13, linewidth=0, label="tested window")
    ticks = np.arange(len(names))[:: -(-len(names) // _MOST_TICKS)]
    ax.set_xticks(ticks, [names[tick] for tick in ticks], **LITERAL)
    ax.set_xlim(-0.5, end)
    ax.set_ylabel(f"{what}: {label(findings['target'], 24)}", **LITERAL)
    finish(ax)
    ax.legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1))
