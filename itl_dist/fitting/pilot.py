"""Quick point models that settle the target's scale and the kernel's shape before any solve."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from itl_dist import weighted
from itl_dist.columns import Field
from itl_dist.curves import Curves, adjust
from itl_dist.fitting.design import RIDGE_CENTERS, RIDGE_ROWS, Designer, part_names
from itl_dist.fitting.ridge import Ridge, typical_distance
from itl_dist.kernels import PROFILES, Kernel
from itl_dist.records import Array
from itl_dist.rows import Rows
from itl_dist.settings import Settings
from itl_dist.tasks import Task

TREE_ROWS = 500
"""Smaller sets get no trees by default."""
UNTUNED_SCALE = 0.3
"""The size of a residual, on the standardised target, that is assumed when nothing is tuned."""


def with_sizes(settings: Settings, task: Task, rows: int) -> Settings:
    """Fill in the parts of the kernel and their sizes, from the number of rows alone."""
    kernel = "laplace+linear" if task.supervised else "gaussian"
    if task.supervised and rows >= TREE_ROWS and settings.basis != "exact":
        trees = "partition+spread" if task.spread_matters else "partition"
        kernel = f"{trees}+{kernel}" if rows < 400_000 else trees
    return replace(
        settings,
        kernel=settings.kernel or kernel,
        n_centers=settings.n_centers or 512,
        n_trees=settings.n_trees or (128 if rows < 400_000 else 64),
        n_leaves=settings.n_leaves or int(np.clip(rows**0.5 / 2, 4, 1023)),
    )


def pilot(
    rows: Rows, fields: Sequence[Field], variants: Sequence[Task], settings: Settings, seed: int
) -> tuple[Task, Settings, float]:
    """The best variant of the task, settings with a metric and bandwidth, and a residual's size."""
    if not variants[0].supervised:
        return variants[0], settings, UNTUNED_SCALE
    rows = rows[:RIDGE_ROWS]
    name = next((name for name in part_names(settings) if name in PROFILES), "laplace")
    plain = replace(settings, metric=settings.metric or ("raw" if name == "chi2" else "rank"))
    points = Designer(rows, fields, variants[0], plain, seed).embedding(rows.X)
    kernel = Kernel(name, settings.bandwidth or typical_distance(points))

    def ridge(kernel: Kernel, points: Array, task: Task) -> Ridge:
        return Ridge.fit(
            kernel, points, points[:RIDGE_CENTERS], task.encode(rows.y)[0], rows.weight
        )

    task = min(variants, key=lambda task: _criterion(task, rows, ridge(kernel, points, task)))
    fits = []
    learnable = settings.metric is None and name != "chi2" and len(rows) > 100
    for metric in [plain.metric, "learned"] if learnable else [plain.metric]:
        trying = replace(settings, metric=metric)
        points = Designer(rows, fields, task, trying, seed).embedding(rows.X)
        widths = typical_distance(points) * np.array([0.25, 1.0, 4.0])
        for width in [settings.bandwidth] if settings.bandwidth else widths.tolist():
            fits.append(
                (ridge(Kernel(name, width), points, task), replace(trying, bandwidth=width))
            )
    best, settings = min(fits, key=lambda fit: fit[0].error)
    return task, settings, _scale(best.residuals, rows.weight)


def _scale(residuals: Array, weight: Array) -> float:
    return max(float(weighted.quantile(np.abs(residuals), weight, 0.5)), 1e-3)


def _criterion(task: Task, rows: Rows, ridge: Ridge) -> float:
    """The loss of curves that have the ridge's middle and one common, calibrated shape."""
    grid = task.warp(task.default_anchors(25, len(rows))[0])
    middle = task.encode(rows.y)[0] - ridge.residuals
    curves = Curves(grid, middle[:, None] + _scale(ridge.residuals, rows.weight) * grid)
    curves = adjust(curves, task.calibrate(curves, rows.y, rows.weight))
    return float(np.average(task.criterion(curves, rows.y), weights=rows.weight))
