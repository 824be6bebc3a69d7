"""The pictures that only one family has, each drawn from a model and a sample of labelled rows."""

from collections.abc import Callable

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist.data.privacy import COMMON_ROWS
from itl_dist.data.rows import Rows
from itl_dist.inference import classes, lasso
from itl_dist.inference.answers import distribution
from itl_dist.inference.predictor import default_level
from itl_dist.model.fitted import Model, chunks
from itl_dist.reports.charts import BLUE, GREY, LITERAL, ORANGE, finish, label

_MOST_CLASSES = 30
_NAMED_PATHS = 10
_CURVE_ROWS = 3000


def confusion(ax: Axes, model: Model, rows: Rows) -> None:
    """For each true class, the share of its rows that get each answer. Rare ones are left out."""
    chances, names = classes.probabilities(model, "a confusion table"), classes.classes_of(model)[1]
    answered = np.concatenate([chances(X).argmax(axis=1) for X in chunks(rows.X)])
    true, known = classes.true_classes(model, rows.y)
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (true[known], answered[known]), rows.weight[known])
    shown = np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))[np.ix_(shown, shown)]
    ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.005:
            ink = "white" if share > 0.4 else "black"
            ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=ink, size=8)
    ticks = [label(names[k], 18) for k in shown]
    turned = len(ticks) * max(map(len, ticks)) > 60
    ax.set_xticks(range(len(ticks)), ticks, rotation=90 * turned, **LITERAL)
    ax.set_yticks(range(len(ticks)), ticks, **LITERAL)
    ax.set(xlabel="answer", ylabel="true class")
    ax.set_title("share of each true class, in percent", size=10)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def survival(ax: Axes, model: Model, rows: Rows) -> None:
    """For the thirds of the rows by median, the model's mean curve beside Kaplan and Meier's."""
    if not model.task.label_columns:
        raise InputError("survival curves need a model with censored_column")
    rows = rows[:_CURVE_ROWS]
    each, values = distribution(model, "survival curves")(rows.X), rows.y[:, 0]
    times = np.linspace(values.min(), np.quantile(values, 0.99), 100)
    lasting = 1 - each.cdf(np.tile(times, (len(rows), 1)))
    order = np.argsort(each.curves.at(np.zeros(1))[:, 0], kind="stable")
    thirds = zip(np.array_split(order, 3), ("shortest", "middle", "longest"), strict=True)
    for (third, name), color in zip(thirds, (ORANGE, GREY, BLUE), strict=True):
        if len(third) < COMMON_ROWS:
            continue
        weight = rows.weight[third]
        steps, shares = weighted.kaplan_meier(values[third], rows.y[third, 1] == 0, weight)
        seen = np.r_[1, shares][np.searchsorted(steps, times, "right")]
        seen[times > steps[-1]] = np.nan
        ax.plot(times, np.average(lasting[third], 0, weight), color=color, label=f"{name} third")
        ax.step(times, seen, ":", where="post", color=color)
    ax.plot([], ":", color="black", label="observed (Kaplan-Meier)")
    ax.set_xlabel(label(model.summary["target"]), **LITERAL)
    ax.set(ylabel="share that lasts longer", ylim=(None, 1.01))
    finish(ax)


def path(ax: Axes, model: Model, rows: Rows | None = None) -> None:
    """Each coefficient, for one deviation of its column, as the penalty falls."""
    names, knots, chosen = (
        lasso.coefficient_names(model),
        model.kernel.anchors.levels,
        default_level(model),
    )
    least = max(min(chosen / 10, 1e-3), 1e-6)
    levels = np.union1d(np.geomspace(least, 1, 200), knots[knots > least])
    effects = lasso.coefficients(model, levels) * lasso.deviations(model)
    ranked = np.argsort(-np.abs(effects).max(axis=0), kind="stable")
    ranked = ranked[effects[:, ranked].any(axis=0)]
    if len(others := ranked[_NAMED_PATHS:]):
        ax.plot(levels, effects[:, others], color=GREY, alpha=0.3, linewidth=0.8)
    lines = [
        ax.plot(levels, effects[:, j], color=colormaps["tab10"](k))[0]
        for k, j in enumerate(ranked[:_NAMED_PATHS])
    ]
    lines.append(ax.axvline(max(chosen, least), color="black", linestyle="--", linewidth=1))
    ax.set(xscale="log", xlim=(1, least), xlabel=model.task.level_label)
    ax.set_ylabel("coefficient times its column's deviation")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    texts = [*(label(names[j], 28) for j in ranked[:_NAMED_PATHS]), f"default level, {chosen:g}"]
    legend = ax.legend(
        lines, texts, frameon=False, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1)
    )
    for text in legend.get_texts():
        text.set(**LITERAL)


PICTURES: dict[str, tuple[str, Callable[[Axes, Model, Rows], None]]] = {
    "confusion": ("Answers by class", confusion),
    "survival": ("Survival curves", survival),
    "path": ("The path of the coefficients", path),
}
"""The title and the chart of each name in a task's ``pictures``."""
