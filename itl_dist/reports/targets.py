"""The HTML page about a model of several targets."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from itl_dist.data.rows import Rows
from itl_dist.inference.answers import draws
from itl_dist.model.joint import JointModel
from itl_dist.reports import charts
from itl_dist.reports.charts import LITERAL, Scores, label
from itl_dist.reports.html import picture, template

SUM_ROWS = 2000
_DRAWS = 200
_MOST_NUMBERED = 20


def render(
    model: JointModel, scores: Scores, current: Scores | None, whole: Rows, notes: Sequence[str]
) -> str:
    """The page for pooled ``scores``, and ``whole`` rows, whose y is the sum of all targets."""
    half, table, sums = (5.2, 3.6), dict(scores["by_target"]), None
    if current is not None:
        table["current version's loss"] = current["by_target"]["loss"]
    if len(whole):
        drawn = draws(model, _DRAWS, 0, "the report")(whole.X, np.zeros(1, int)).sum(axis=2)
        low, high = np.quantile(drawn, [0.05, 0.95], axis=1, method="weibull")
        inside = (low <= whole.y) & (whole.y <= high)
        sums = {"rows": len(whole), "covered": np.average(inside, weights=whole.weight)}
    size = 10.4, min(2.2 + 0.3 * len(model.models), 10)
    pictures = {
        "loss": picture("Loss by level", half, charts.losses, model.task, scores, current),
        "coverage": picture("Calibration", half, charts.calibration, model.task, scores, current),
        "correlations": picture("Correlations", size, correlations, model),
    }
    return template("targets.html").render(
        summary=model.summary, scores=scores, table=table, sums=sums, pictures=pictures, notes=notes
    )


def correlations(ax: Axes, model: JointModel) -> None:
    """The copula's correlation for each pair of targets."""
    matrix = model.copula.factor @ model.copula.factor.T
    names = [label(name, 18) for name in model.summary["targets"]]
    ax.imshow(matrix, cmap="RdBu", vmin=-1.2, vmax=1.2, aspect="auto")
    for (row, column), value in np.ndenumerate(matrix if len(names) <= _MOST_NUMBERED else []):
        ink = "white" if abs(value) > 0.65 else "black"
        ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=ink, size=8)
    turned = len(names) * max(map(len, names)) > 80
    ax.set_xticks(range(len(names)), names, rotation=90 * turned, **LITERAL)
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
