"""Scores of a model on labelled rows, summed piece by piece so that any number of rows fits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import Features
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model, chunks
from itl_dist.model.tasks import Task


@dataclass(frozen=True)
class Totals:
    """Weighted sums over some rows of the values behind a family's scores."""

    rows: int = 0
    weight: float = 0.0
    sums: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "Totals":
        """Predict and score encoded rows."""
        totals = cls()
        for chunk in chunks(rows):
            features = model.kernel.basis.features(chunk.X)
            totals += cls.of_curves(model, model.curves_from(chunk.X, features), chunk, features)
        return totals

    @classmethod
    def of_curves(
        cls, model: Model, curves: Curves, rows: Rows, features: Features | None = None
    ) -> "Totals":
        """Score curves that are already calibrated, beside the model's constant.

        Passing the rows' ``features`` under this model saves computing them again.
        """
        task = model.task
        values = task.statistics(curves, rows.y) | {
            "loss_by_level": task.level_losses(curves, rows.y),
            "constant_by_level": task.level_losses(model.kernel.constant_curves(len(rows)), rows.y),
        }
        if "crossed" in values:
            raw = model.kernel.raw_from(
                features or model.kernel.basis.features(rows.X), task.score_levels
            )
            values["raw_crossed"] = np.asarray((np.diff(raw) < 0).any(axis=1))
        sums = {
            name: np.einsum("i,i...->...", rows.weight, value) for name, value in values.items()
        }
        return cls(len(rows), float(rows.weight.sum()), sums)

    def __add__(self, other: "Totals") -> "Totals":
        sums = self.sums | {
            name: total + self.sums.get(name, 0) for name, total in other.sums.items()
        }
        return Totals(self.rows + other.rows, self.weight + other.weight, sums)

    def scores(self, task: Task) -> dict[str, Any]:
        """Plain numbers and lists. ``skill`` is the share of the constant's loss that is saved."""
        means = {name: total / self.weight for name, total in self.sums.items()}
        loss, constant = means["loss_by_level"].mean(), means["constant_by_level"].mean()
        scores = {
            "rows": self.rows,
            **task.scores(means),
            "loss": loss,
            "constant_loss": constant,
            "skill": (constant - loss) / abs(constant) if constant else 0.0,
            "levels": task.score_levels,
            "loss_by_level": means["loss_by_level"],
            "constant_by_level": means["constant_by_level"],
        }
        return {
            name: value if isinstance(value, dict) else np.asarray(value).tolist()
            for name, value in scores.items()
        }
