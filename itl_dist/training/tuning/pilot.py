"""Quick point models that settle the target's scale and the kernel's shape before any solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map, thread_count
from itl_dist.data.columns import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.category import MANY
from itl_dist.model.bases.partition import MAX_BINS
from itl_dist.model.curves import Curves, adjust
from itl_dist.model.kernels import PROFILES, Kernel
from itl_dist.model.tasks import Task
from itl_dist.training.builders.basis import RIDGE_CENTERS, RIDGE_ROWS, BasisBuilder, part_names
from itl_dist.training.builders.forest import quick_residuals, usual_leaves
from itl_dist.training.builders.ridge import Ridge, RidgeFit, typical_distance
from itl_dist.training.settings import Metric, Settings
from itl_dist.training.tuning.trials import clear_gain

FEWEST_TREE_ROWS = 400
UNTUNED_SCALE = 0.3
"""The size of a residual, on the standardised target, that is assumed when nothing is tuned."""
_PILOT_ROWS = 24_000
_BOOSTED_ROWS = 3000
_RIDGE_VALIDATION_ROWS = 3000
_WIDTHS = {"laplace": (2.0, 0.4), "matern": (3.0, 1.0, 0.35, 9.0)}


def with_sizes(settings: Settings, task: Task, fields: Sequence[Field], rows: int) -> Settings:
    """Fill in the parts of the kernel and their sizes, from the shape of the data alone."""
    parts = ["category"] * any(it.categories > MANY for it in fields) + ["laplace", "linear"]
    if rows >= FEWEST_TREE_ROWS and settings.basis != "exact":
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
    """A variant of the task, and settings for each metric that is worth a trial.

    ``signal`` is the share of the target's variance that a point model explains.
    """

    task: Task
    candidates: list[Settings]
    residual_scale: float = UNTUNED_SCALE
    signal: float = 1.0

    @classmethod
    def run(
        cls,
        rows: Rows,
        fields: Sequence[Field],
        variants: Sequence[Task],
        settings: Settings,
        any_kernel: bool,
        seed: int,
    ) -> "Pilot":
        """Judge each variant by its residuals on rows that a point model did not see."""
        rows, names = rows[:_PILOT_ROWS], part_names(settings)
        name = next((name for name in names if name in PROFILES), "laplace")
        plain: Metric = settings.metric or ("raw" if name == "chi2" else "rank")
        if "partition" in names and len(rows) >= _BOOSTED_ROWS:
            validation_rows, rest = rows[: len(rows) // 4], rows[len(rows) // 4 :]
            residuals = quick_residuals(
                rest, validation_rows, fields, variants, seed, thread_count(settings.n_jobs)
            )
        else:
            validation_rows = rows[:_RIDGE_VALIDATION_ROWS]
            points = BasisBuilder(rows, fields, variants[0], seed).embedding(plain)(
                validation_rows.X
            )
            kernel = Kernel(name, settings.bandwidth or typical_distance(points))
            ridge = Ridge(kernel, points, RIDGE_CENTERS, validation_rows.weight)
            residuals = [
                ridge.fit(task.encode(validation_rows.y)[0]).residuals for task in variants
            ]
        best = _best_variant(variants, validation_rows, residuals)
        task, candidates = variants[best], [settings]
        scale, signal = _measure(task, validation_rows, residuals[best])
        if name in names:
            profiles = ["matern", "laplace"] if any_kernel else [name]
            builder = BasisBuilder(rows, fields, task, seed)
            candidates, (other_scale, other_signal) = _smooth_parts(
                builder, settings, plain, profiles
            )
            scale, signal = min(scale, other_scale), max(signal, other_signal)
        if "category" in names and any(it.categories >= MAX_BINS for it in fields):
            signal = 1.0  # No point model here tells that many apart, so none can rule them out.
        return cls(task, candidates, scale, signal)


def _smooth_parts(
    builder: BasisBuilder, settings: Settings, plain: Metric, profiles: Sequence[str]
) -> tuple[list[Settings], tuple[float, float]]:
    """Settings for each promising metric, and `_measure` of the first.

    They are compared by leave-one-out error, on other rows than the metric's if there are enough.
    """
    rows, task = builder.rows, builder.task
    fresh = len(rows) > 1.25 * RIDGE_ROWS
    validation_rows = (rows[RIDGE_ROWS:] if fresh else rows)[:_RIDGE_VALIDATION_ROWS]

    def tuned(metric: Metric) -> tuple[RidgeFit, Settings]:
        points, target = (
            builder.embedding(metric)(validation_rows.X),
            task.encode(validation_rows.y)[0],
        )
        fit, kernel = _best_kernel(profiles, settings, points, target, validation_rows.weight)
        parts = (settings.kernel or "").replace(profiles[-1], kernel.name)
        return fit, replace(settings, kernel=parts, metric=metric, bandwidth=kernel.bandwidth)

    fit, first = tuned(plain)
    candidates = [first]
    if settings.metric is None and plain == "rank" and len(builder.fields) > 1 and len(rows) >= 40:
        learned, second = tuned("learned")
        if fresh and learned.error < fit.error:
            fit, candidates = learned, [second]
        elif not fresh and learned.error < 0.98 * fit.error:  # Flattered: folds must confirm it.
            candidates.append(second)
    return candidates, _measure(task, validation_rows, fit.residuals)


def _best_kernel(
    names: Sequence[str], settings: Settings, points: Array, u: Array, weight: Array
) -> tuple[RidgeFit, Kernel]:
    """Each profile at several widths. Of those that tie within noise, the earliest."""
    typical = typical_distance(points)
    kernels = [
        Kernel(name, settings.bandwidth or typical * it)
        for name in names
        for it in _WIDTHS.get(name, _WIDTHS["matern"])
    ]
    kernels = list({(it.name, it.bandwidth): it for it in kernels}.values())
    threads = thread_count(settings.n_jobs)
    fits = list(
        ordered_map(lambda it: Ridge(it, points, RIDGE_CENTERS, weight).fit(u), kernels, threads)
    )
    best = np.abs(min(fits, key=lambda fit: fit.error).residuals)
    pairs = zip(fits, kernels, strict=True)
    return next(it for it in pairs if not clear_gain(np.abs(it[0].residuals), best, weight, 1.0))


def _measure(task: Task, rows: Rows, residuals: Array) -> tuple[float, float]:
    """The typical size of a residual, and the share of the variance that is explained."""
    sizes, weight = np.abs(residuals), rows.weight
    # The median alone would vanish where most targets are one value.
    scale = max(weighted.quantile(sizes, weight, 0.5), np.average(sizes, weights=weight) / 2, 1e-3)
    deviation = weighted.mean_and_deviation(task.encode(rows.y)[0], weight)[1] or 1.0
    return float(scale), float(1 - np.average(sizes**2, weights=weight) / deviation**2)


def _best_variant(variants: Sequence[Task], rows: Rows, residuals: Sequence[Array]) -> int:
    """The first variant, unless another is clearly better."""
    if len(variants) == 1:
        return 0
    losses = [_losses(task, rows, it) for task, it in zip(variants, residuals, strict=True)]
    best = int(np.argmin([rows.weight @ it for it in losses]))
    # On few rows, a flexible transform gains by fitting the very targets that judge it.
    margin = 1 + 2 / len(rows)
    return best if clear_gain(losses[0], margin * losses[best], rows.weight, 1.0) else 0


def _losses(task: Task, rows: Rows, residuals: Array) -> Array:
    """The loss of curves that have the point model's middle and one common, calibrated shape."""
    grid, target = task.warp(task.default_anchors(25, len(rows))[0]), task.encode(rows.y)[0]
    curves = Curves(grid, (target - residuals)[:, None] + _measure(task, rows, residuals)[0] * grid)
    return task.criterion(adjust(curves, task.calibrate(curves, rows.y, rows.weight)), rows.y)
