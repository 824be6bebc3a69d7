"""One HTML page about a model, with no scripts and nothing to fetch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from itl_dist.data.rows import Rows
from itl_dist.inference.effects import effects
from itl_dist.inference.importance import IMPORTANCE_ROWS, permutation_importance
from itl_dist.inference.metrics import Totals
from itl_dist.model.fitted import Model
from itl_dist.model.tasks.columns import signs_by_name
from itl_dist.reports import charts
from itl_dist.reports.charts import Scores
from itl_dist.reports.families import PICTURES
from itl_dist.reports.html import picture, template
from itl_dist.reports.segments import segment_scores

PAGE_ROWS = 50_000
"""The size of the sample behind the segments."""
_FAN_ROWS = 200
_EFFECT_ROWS = 100
_SEGMENTED_COLUMNS = 4
_SHUFFLED_ROWS = 400_000
"""About how many rows are predicted in all to rank the columns."""


def render(
    model: Model, scores: Scores, current: Scores | None, sample: Rows, notes: Sequence[str]
) -> str:
    """The page for the ``scores`` of all rows, and a ``sample`` of them in random order."""
    task, names = model.task, model.encoder.names
    shuffled = sample[: min(max(_SHUFFLED_ROWS // (len(names) * model.cost), 500), IMPORTANCE_ROWS)]
    rises = permutation_importance(model, shuffled, 1, 0)
    loss = np.array(Totals.of(model, shuffled).scores(task)["loss_by_level"])
    leading = np.argsort(-rises.mean(axis=1), kind="stable")[:_SEGMENTED_COLUMNS]
    grouped, shown = model.group_column, [names[k] for k in leading]
    segments = {
        name: segment_scores(model, sample, name)
        for name in dict.fromkeys([grouped, *shown] if grouped else shown)
    }
    signs = signs_by_name(task.monotonic_cst, names)

    half, few, tall = (5.2, 3.6), sample[:_FAN_ROWS], min(len(names), charts.MOST_COLUMNS)
    pictures = {
        "convergence": picture("Convergence", half, charts.convergence, model.summary["solver"]),
        "importance": picture(
            "Column importance", _table(tall), charts.importance, task, names, rises, loss
        ),
    }
    if len(task.score_levels) > 1:
        pictures["loss"] = picture("Loss by level", half, charts.losses, task, scores, current)
    if task.fans_out:
        arguments = model, few.X, few.y, None, np.array(charts.FAN_LEVELS)
        pictures["fan"] = picture("Answers and targets", (10.4, 4), charts.fan, *arguments)
        notes = [*notes, *task.answer_notices(model.answer(few.X, arguments[-1])).messages()]
    if charts.rates_by_level(scores):
        pictures["rates"] = picture("Rates by level", half, charts.rates, task, scores)
    if len(history := model.summary.get("rounds") or ()) > 1:
        pictures["rounds"] = picture("Held-out loss by round", half, charts.rounds, history)
    drawn_effects = _effects(model, sample, [*signs, *shown], half) if task.supervised else []
    misses = {}
    if "coverage" in scores:
        pictures["coverage"] = picture(
            "Calibration", half, charts.calibration, task, scores, current
        )
        misses = {
            name: picture(
                "Calibration by segment", _table(len(groups)), charts.segments, task, name, groups
            )
            for name, groups in segments.items()
        }
    return template("page.html").render(
        task=task,
        summary=model.summary,
        scores=scores,
        current=current,
        single=_single(scores),
        by_level=_by_level(task.level_label, scores, current),
        segments=segments,
        misses=misses,
        grouped=grouped,
        signs=signs,
        family=[
            picture(PICTURES[it][0], (10.4, 4.6), PICTURES[it][1], model, sample)
            for it in task.pictures
        ],
        effects=drawn_effects,
        pictures=pictures,
        notes=notes,
        rows={
            "fan": len(few),
            "segments": len(sample),
            "importance": len(shuffled),
            "effects": min(len(sample), _EFFECT_ROWS),
        },
    )


def _effects(model: Model, sample: Rows, names: list[str], size: tuple[float, float]) -> list[Any]:
    """A picture of each column's effect."""
    names, levels = list(dict.fromkeys(names)), charts.effect_levels(model)
    return [
        picture(f"Effect of {found.column.name}", size, charts.effect, model, found)
        for found in effects(model, sample, names, levels, charts.MOST_CATEGORIES, _EFFECT_ROWS)
    ]


def _single(scores: Scores) -> list[str]:
    """The scores that are one number each. The family's name for the loss would repeat it."""
    numbers = {name: value for name, value in scores.items() if isinstance(value, float)}
    loss, _, _ = (numbers.pop(name) for name in ("loss", "skill", "constant_loss"))
    return [
        "loss",
        "skill",
        *(name for name, value in numbers.items() if value != loss or loss == 0),
    ]


def _by_level(heading: str, scores: Scores, current: Scores | None) -> dict[str, list[float]]:
    """The columns of the table of levels."""
    columns = {
        heading: scores["levels"],
        "loss": scores["loss_by_level"],
        "current version's": current and current["loss_by_level"],
        "constant's": scores["constant_by_level"],
        "coverage": scores.get("coverage"),
    } | charts.rates_by_level(scores)
    return {name.replace("_", " "): values for name, values in columns.items() if values}


def _table(rows: int) -> tuple[float, float]:
    """The size in inches of a picture that is a table."""
    return 10.4, 0.9 + 0.27 * rows
