"""Quick point models that settle the target's scale and the kernel's shape before any solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from itl_dist import weighted
from itl_dist.columns import Field
from itl_dist.curves import Curves, adjust
from itl_dist.fitting.design import RIDGE_CENTERS, RIDGE_ROWS, Designer, part_names
from itl_dist.fitting.forest import usual_leaves
from itl_dist.fitting.ridge import Ridge, RidgeFit, typical_distance
from itl_dist.fitting.trials import clear_gain
from itl_dist.kernels import PROFILES, Kernel
from itl_dist.records import Array
from itl_dist.rows import Rows
from itl_dist.settings import Metric, Settings
from itl_dist.tasks import Task

FEWEST_TREE_ROWS = 400
LARGE = 300_000
"""Beyond this many rows, a smooth part is added only if held-out rows show that it pays."""
UNTUNED_SCALE = 0.3
"""The size of a residual, on the standardised target, that is assumed when nothing is tuned."""
_WIDTHS = (0.3, 1.0, 3.0)


def with_sizes(settings: Settings, task: Task, rows: int) -> Settings:
    """Fill in the parts of the kernel and their sizes, from the number of rows alone."""
    parts = ["laplace", "linear"]
    if rows >= FEWEST_TREE_ROWS and settings.basis != "exact":
        if rows > LARGE:
            parts = [] if settings.time_column is None else ["linear"]
        parts = ["partition", *["spread"] * task.spread_matters, *parts]
    return replace(
        settings,
        kernel=settings.kernel or "+".join(parts),
        n_centers=settings.n_centers or (512 if rows < 100_000 else 256),
        n_leaves=settings.n_leaves or usual_leaves(rows),
        trend_steps=settings.trend_steps or (None if settings.time_column is None else 16),
    )


@dataclass(frozen=True)
class Pilot:
    """A variant of the task, the size of its residuals, and settings for each metric worth trying."""

    task: Task
    residual_scale: float
    candidates: list[Settings]

    @classmethod
    def run(
        cls,
        rows: Rows,
        fields: Sequence[Field],
        variants: Sequence[Task],
        settings: Settings,
        seed: int,
    ) -> "Pilot":
        """Compare by leave-one-out error, on other rows than the metric's if there are enough."""
        name = next((name for name in part_names(settings) if name in PROFILES), "laplace")
        plain = settings.metric or ("raw" if name == "chi2" else "rank")
        rows = rows[: 2 * RIDGE_ROWS]
        fresh = len(rows) > 1.25 * RIDGE_ROWS
        judges = (rows[RIDGE_ROWS:] if fresh else rows)[:4000]

        def ridge(points: Array, factor: float) -> tuple[Ridge, float]:
            width = settings.bandwidth or factor * typical_distance(points)
            return Ridge(Kernel(name, width), points, RIDGE_CENTERS, judges.weight), width

        def tuned(metric: str) -> tuple[RidgeFit, Settings]:
            points, target = designer.embedding(metric)(judges.X), task.encode(judges.y)[0]
            ridges = (
                ridge(points, factor) for factor in _WIDTHS[: 1 if settings.bandwidth else None]
            )
            fit, width = min(((it.fit(target), w) for it, w in ridges), key=lambda it: it[0].error)
            return fit, replace(settings, metric=cast(Metric, metric), bandwidth=width)

        task, designer = variants[0], Designer(rows, fields, variants[0], seed)
        if len(variants) > 1:
            task = _best_variant(variants, judges, ridge(designer.embedding(plain)(judges.X), 1)[0])
            designer = Designer(rows, fields, task, seed)
        fit, first = tuned(plain)
        candidates = [first]
        if settings.metric is None and plain == "rank" and len(fields) > 1 and len(rows) >= 40:
            learned, second = tuned("learned")
            if fresh and learned.error < fit.error:
                fit, candidates = learned, [second]
            elif learned.error < 0.98 * fit.error:  # Flattered by its own rows: folds must confirm.
                candidates.append(second)
        return cls(task, _scale(fit.residuals, judges.weight), candidates)


def _scale(residuals: Array, weight: Array) -> float:
    """The median size of a residual, or where most are nearly zero, a part of the mean."""
    sizes = np.abs(residuals)
    return max(
        float(weighted.quantile(sizes, weight, 0.5)), np.average(sizes, weights=weight) / 4, 1e-3
    )


def _best_variant(variants: Sequence[Task], rows: Rows, ridge: Ridge) -> Task:
    """The first variant, unless another is clearly better."""
    losses = [_losses(task, rows, ridge) for task in variants]
    best = int(np.argmin([rows.weight @ it for it in losses]))
    return variants[best if clear_gain(losses[0], losses[best], rows.weight, 0.5) else 0]


def _losses(task: Task, rows: Rows, ridge: Ridge) -> Array:
    """The loss of curves that have the ridge's middle and one common, calibrated shape."""
    grid, target = task.warp(task.default_anchors(25, len(rows))[0]), task.encode(rows.y)[0]
    residuals = ridge.fit(target).residuals
    curves = Curves(grid, (target - residuals)[:, None] + _scale(residuals, rows.weight) * grid)
    return task.criterion(adjust(curves, task.calibrate(curves, rows.y, rows.weight)), rows.y)
