"""Each picture, drawn on given axes from numbers that are already computed."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.rows import observed
from itl_dist.inference.effects import Effect, Level, as_times, check_effect_levels, column_values
from itl_dist.model.fitted import Model
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.classes import PROBABILITY_OF

Scores = Mapping[str, Any]

BLUE, ORANGE, GREY = "#1f5fa8", "#d9730d", "#6b7280"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Options for any text that holds a user's words, which may contain dollar signs."""
FAN_LEVELS = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
MOST_COLUMNS = 15
MOST_CATEGORIES = 24
_MOST_LINES = 10


def fan(
    ax: Axes, model: Model, X: Array, y: Array | None, along: str | None, levels: Array
) -> None:
    """Each row's answers as nested bands, in the order of a column or of the middle answer."""
    task, curves, levels = model.task, model.curves(X), np.unique(levels)
    answers = task.answer(curves, levels)
    if along is None:
        middle = task.answer(curves, np.array([task.default_level]))[:, 0]
        order = np.lexsort((answers.mean(axis=1), middle))
        x: Array = np.arange(1, len(X) + 1)
        ax.set_xlabel(f"rows, in the order of their answer at {task.default_level:g}")
    else:
        column, values = column_values(model, X, along)
        if column.kind == "category":
            raise InputError(f"along: {along!r} holds categories, which have no order")
        order = np.argsort(values)[: np.isfinite(values).sum()]
        x = as_times(values[order]) if column.kind == "timestamp" else values[order]
        ax.set_xlabel(label(along), **LITERAL)
    answers, pairs = answers[order], len(levels) // 2
    for k, shade in enumerate(colormaps["Blues"](np.linspace(0.18, 0.55, pairs))):
        name, step = f"{levels[k]:g} to {levels[-1 - k]:g}", None if along else "mid"
        low, high = answers[:, k], answers[:, -1 - k]
        ax.fill_between(x, low, high, color=shade, linewidth=0, step=step, label=name)  # type: ignore[arg-type]
    if len(levels) % 2:
        ax.plot(x, answers[:, pairs], color="#0b2f5e", linewidth=1.5, label=f"{levels[pairs]:g}")
    if y is not None:
        values = observed(y)[order]
        censored = y[order, 1] > 0 if task.label_columns else np.zeros(len(x), bool)
        ax.plot(x[~censored], values[~censored], ".", color=ORANGE, markersize=4, label="observed")
        if censored.any():
            ax.plot(x[censored], values[censored], "2", color="#7c2d12", ms=6, label="at least")
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_ylabel(label(model.summary["target"]), **LITERAL)
    ax.margins(x=0.005)
    finish(ax, "upper left")


def calibration(ax: Axes, task: Task, scores: Scores, current: Scores | None = None) -> None:
    """The share that each level delivers against the share that it promises, on logit axes."""
    levels, rows = np.array(scores["levels"]), scores["rows"]
    edge = min(levels.min(), 1 - levels[levels < 1].max()) / 4

    def inside(shares: Any) -> Array:
        return np.asarray(np.clip(shares, edge, 1 - edge))

    x, noise = inside(levels), 2 * np.sqrt(levels * (1 - levels) / rows)
    band = inside(levels - noise), inside(levels + noise)
    ax.fill_between(x, *band, color=GREY, alpha=0.18, linewidth=0, label="± 2 standard errors")
    ax.plot(x, x, "--", color=GREY, linewidth=1, label="promised")
    if current is not None:
        ax.plot(x, inside(current["coverage"]), "s-", color=ORANGE, ms=4, label="current version")
    ax.plot(x, inside(scores["coverage"]), "o-", color=BLUE, ms=4, label="this model")
    ax.set(xscale="logit", yscale="logit", xlabel=task.level_label, ylabel=task.coverage_label)
    ax.set_xticks(x, _names(levels))
    ax.set_yticks(x, _names(levels))
    ax.minorticks_off()
    finish(ax)


def segments(ax: Axes, task: Task, name: str, scores: Mapping[str, Scores]) -> None:
    """Delivered minus promised share in points, pale wherever chance would explain it."""
    levels = task.score_levels
    miss = np.array([segment["coverage"] for segment in scores.values()]) - levels
    rows = np.array([[segment["rows"]] for segment in scores.values()])
    beyond_chance = np.abs(miss) > 2 * np.sqrt(levels * (1 - levels) / rows)
    shades = colormaps["RdBu_r"](Normalize(-0.15, 0.15)(miss * beyond_chance))
    names = [f"{label(text)}  ({segment['rows']:,})" for text, segment in scores.items()]
    _grid(ax, task, names, shades, 100 * miss, "+z.1f")
    ax.set_title(f"{label(name)}: delivered minus promised share, in points", size=10, **LITERAL)


def losses(ax: Axes, task: Task, scores: Scores, current: Scores | None = None) -> None:
    """The loss at each level, beside a constant's and the current version's."""
    x = _level_axis(ax, task)
    ax.plot(x, scores["constant_by_level"], "--", color=GREY, label="constant")
    if current is not None:
        ax.plot(x, current["loss_by_level"], "s-", color=ORANGE, ms=4, label="current version")
    ax.plot(x, scores["loss_by_level"], "o-", color=BLUE, ms=4, label="this model")
    if min(scores["loss_by_level"]) > 0 and scores["skill"] > 0.95:
        ax.set_yscale("log")  # Or the constant would flatten the model's curve.
    else:
        ax.update_datalim([(0, 0)])
    ax.set_ylabel(task.loss_label)
    finish(ax)


def rates_by_level(scores: Scores) -> dict[str, list[float]]:
    """The scores by level that are particular to the family, such as a classifier's error rates."""
    shared = "levels", "loss_by_level", "constant_by_level", "coverage"
    return {
        name: values
        for name, values in scores.items()
        if isinstance(values, list) and name not in shared
    }


def rates(ax: Axes, task: Task, scores: Scores) -> None:
    """`rates_by_level` against the level."""
    x = _level_axis(ax, task)
    for name, values in rates_by_level(scores).items():
        ax.plot(x, np.array(values, float), "o-", ms=4, label=name.replace("_", " "))
    finish(ax)


def convergence(ax: Axes, solver: Scores) -> None:
    """The objective at each iteration of the last solve."""
    ax.plot(solver["objective"], ".-", color=BLUE, label=solver["stop"].replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="iteration of the last solve", ylabel="objective")
    finish(ax)


def rounds(ax: Axes, history: Sequence[Scores]) -> None:
    """The held-out loss after each round, marked by what it added. The line joins those kept."""

    def points(entries: Sequence[Scores]) -> tuple[list[int], list[float]]:
        return [entry["round"] for entry in entries], [entry["loss"] for entry in entries]

    ax.plot(*points([entry for entry in history if entry["kept"]]), color=GREY, linewidth=1)
    for k, adds in enumerate(dict.fromkeys(entry["adds"] for entry in history)):
        for kept, name in ((True, adds), (False, f"{adds}, not kept")):
            entries = [entry for entry in history if (entry["adds"], entry["kept"]) == (adds, kept)]
            if entries:
                color, marker = (BLUE, ORANGE, "#2f855a")[k % 3], "osD^"[k % 4]
                face = color if kept else "white"
                ax.plot(*points(entries), marker, color=color, mfc=face, label=name)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    losses = [entry["loss"] for entry in history]
    ax.update_datalim([(0, min(losses) * 0.999), (0, max(losses) * 1.001)], updatex=False)
    ax.set(xlabel="round", ylabel="held-out loss")
    finish(ax)


def effect_levels(model: Model) -> list[Level]:
    """The levels at which an effect is drawn unless others are asked."""
    usual, _ = check_effect_levels(model, None)
    if not model.task.fans_out:
        return usual[:_MOST_LINES]
    return [0.1, 0.5, 0.9, *(level for level in usual if level == "mean")]


def effect(ax: Axes, model: Model, found: Effect) -> None:
    """The mean answer against a column's values, with a line for each level."""
    categories = found.column.categories is not None
    x = np.arange(len(found.values)) if categories else found.values
    shades = colormaps["Blues"](np.linspace(1, 0.45, len(found.levels)))[::-1]
    for k, (level, answers) in enumerate(zip(found.levels, found.answers.T, strict=True)):
        name, color = (level, ORANGE) if isinstance(level, str) else (f"{level:g}", shades[k])
        if name.startswith(PROBABILITY_OF):
            name, color = " " + label(name.removeprefix(PROBABILITY_OF), 18), f"C{k}"
        ax.plot(x, answers, "o" if categories else ".-", color=color, ms=5, label=name)
    if categories:
        names = [label(name, 18) for name in found.values]
        ax.set_xticks(
            x, names, rotation=90 if len(x) * max(map(len, names), default=0) > 45 else 0, **LITERAL
        )
    elif x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel(label(found.column.name), **LITERAL)
    what = "probability of " if str(found.levels[0]).startswith(PROBABILITY_OF) else ""
    ax.set_ylabel(what + label(model.summary["target"] or "answer"), **LITERAL)
    finish(ax)


def answer_name(target: str | None, level: float | str) -> str:
    """What a row's contributions add up to."""
    name = label(target or "answer")
    return f"{level} of {name}" if isinstance(level, str) else f"{name} at level {level:g}"


def contributions(ax: Axes, names: Sequence[str], base: float, values: Array, what: str) -> None:
    """The steps from the base to one row's answer, the largest first. Small ones are pooled."""
    order = np.argsort(-np.abs(values), kind="stable")
    top, rest = order[:MOST_COLUMNS], order[MOST_COLUMNS:]
    labels, steps = [label(names[k]) for k in top], values[top]
    if len(rest):
        labels, steps = [*labels, f"({len(rest):,} more)"], np.r_[steps, values[rest].sum()]
    ends, rows = base + np.cumsum(steps), np.arange(len(steps))
    ax.use_sticky_edges = False
    bars = ax.barh(rows, steps, 0.6, ends - steps, color=np.where(steps > 0, ORANGE, BLUE))
    ax.bar_label(bars, [f"{step:+z.3g}" for step in steps], padding=3, size=8)
    ax.axvline(base, color=GREY, linestyle="--", linewidth=1, label=f"base: {base:.4g}")
    ax.axvline(ends[-1], color="black", linewidth=1, label=f"answer: {ends[-1]:.4g}")
    ax.set_yticks(rows, labels, **LITERAL)
    ax.set_xlabel(what, **LITERAL)
    ax.invert_yaxis()
    ax.margins(x=0.15)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=9, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def importance(ax: Axes, task: Task, names: Sequence[str], rises: Array, loss: Array) -> None:
    """The leading columns' ``rises`` in loss (columns, levels), in percent of ``loss``."""
    top = np.argsort(-rises.mean(axis=1), kind="stable")[:MOST_COLUMNS]
    percent = 100 * np.divide(rises, np.abs(loss), out=np.zeros_like(rises), where=loss != 0)[top]
    depth = np.sqrt(np.maximum(percent, 0) / max(percent.max(), 10))
    _grid(
        ax, task, [label(names[k]) for k in top], colormaps["Blues"](0.8 * depth), percent, "z.0f"
    )
    ax.set_title(f"rise in {task.loss_label} when a column is shuffled, in percent", size=10)


def label(text: str, longest: int = 40) -> str:
    """A user's words on one short line, without the control characters that SVG forbids."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _grid(ax: Axes, task: Task, names: list[str], shades: Array, values: Array, form: str) -> None:
    """A table with a row for each name and a column for each level."""
    ax.pcolormesh(*(np.arange(size + 1) - 0.5 for size in values.shape[::-1]), shades)
    for (row, column), value in np.ndenumerate(values):
        ink = "white" if shades[row, column, :3].mean() < 0.5 else "black"
        ax.text(column, row, format(value, form), ha="center", va="center", color=ink, size=8)
    _level_axis(ax, task, 20)
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _level_axis(ax: Axes, task: Task, most_ticks: int = 10) -> Array:
    """Space the scored levels evenly, so that those in the tails stay apart."""
    x = np.arange(len(task.score_levels))
    ticks = x[:: -(-len(x) // most_ticks)]
    ax.set_xticks(ticks, _names(task.score_levels[ticks]))
    ax.set_xlabel(task.level_label)
    ax.xaxis.set_visible(len(x) > 1)
    return x


def _names(levels: Array) -> list[str]:
    return [f"{level:.3g}" for level in levels]


def finish(ax: Axes, legend: Literal["best", "upper left"] = "best") -> None:
    """The frame, grid and legend that all charts have."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    for text in ax.legend(frameon=False, fontsize=9, loc=legend).get_texts():
        text.set(**LITERAL)
