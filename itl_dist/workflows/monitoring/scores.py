"""Coverage and loss of stored answers: by level, by period and by segment."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from itl_dist._util.records import Array
from itl_dist.model.tasks import Task
from itl_dist.workflows.monitoring.join import ACTUAL, WEIGHT, Joined

MOST_SEGMENTS = 50
"""Of a column's values, those with the most rows are shown, and the rest are pooled."""


@dataclass(frozen=True)
class Outcomes:
    """Each row's weight (n,), its loss (n, k), and for quantiles how its target lay (n, k).

    ``interval`` holds the columns of the pair of levels whose span is nearest to 90%.
    """

    levels: Array
    weight: Array
    loss: Array
    below: Array | None
    at_most: Array | None
    interval: tuple[int, int] | None

    @classmethod
    def of(cls, joined: Joined, task: Task) -> "Outcomes":
        """Compare each answer with its actual."""
        levels, rows = np.array(list(joined.levels.values())), joined.rows
        y, answers = (
            rows[[ACTUAL, *task.label_columns]].to_numpy(float),
            rows[list(joined.levels)].to_numpy(float),
        )
        y = y[:, None] if task.label_columns else y
        loss, weight = task.answer_losses(y, answers, levels), rows[WEIGHT].to_numpy(float)
        if "distribution" not in task.answers:
            return cls(levels, weight, loss, None, None, None)
        pairs = [
            (i, j)
            for i, low in enumerate(levels)
            for j, high in enumerate(levels)
            if low < 0.5 < high
        ]

        def distance(pair: tuple[int, int]) -> float:
            return float(np.abs(levels[list(pair)] - [0.05, 0.95]).sum())

        below, at_most = np.array(task.shares_below(y, answers, levels), float)
        return cls(levels, weight, loss, below, at_most, min(pairs, key=distance, default=None))

    @property
    def inside(self) -> Array | None:
        """How far each target counts as inside the interval, ends included."""
        if self.interval is None or self.below is None or self.at_most is None:
            return None
        return np.asarray(self.at_most[:, self.interval[1]] - self.below[:, self.interval[0]])

    def scores(self, rows: Array) -> dict[str, Any]:
        """Weighted means over some rows. With ties, coverage is the share nearest its level."""

        def mean(values: Array) -> Any:
            return np.average(values[rows], axis=0, weights=self.weight[rows])

        loss = mean(self.loss)
        scores = {"rows": len(rows), "loss": float(loss.mean()), "loss_by_level": loss.tolist()}
        if self.below is not None and self.at_most is not None:
            scores["coverage"] = np.clip(self.levels, mean(self.below), mean(self.at_most)).tolist()
        if (inside := self.inside) is not None:
            scores["interval_coverage"] = float(mean(inside))
        return scores


def groups(values: pd.Series) -> dict[Any, Array]:
    """The row numbers of each value, in the order of the values."""
    return dict(sorted(values.groupby(values.to_numpy()).indices.items()))


def segments(values: pd.Series) -> dict[str, Array]:
    """The row numbers of each segment: a value, or a quarter of a number that has many."""
    if pd.api.types.is_float_dtype(values) and values.nunique() > MOST_SEGMENTS:
        values = pd.qcut(values, 4, duplicates="drop")
    found = values.groupby(values, observed=True).indices
    common = set(sorted(found, key=lambda value: -len(found[value]))[:MOST_SEGMENTS])
    named = {str(value): found[value] for value in sorted(common)}
    if rest := [rows for value, rows in found.items() if value not in common]:
        named[f"({len(rest):,} more)"] = np.concatenate(rest)
    if values.isna().any():
        named["(missing)"] = np.flatnonzero(values.isna())
    return named
