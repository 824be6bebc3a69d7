"""Quick point models that settle the target's scale and the kernel's shape before any solve."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.calibration.levels import level_steps
from itl_dist.data.rows import Rows
from itl_dist.model.bases.partition import MAX_BINS, Bins
from itl_dist.model.curves import Curves
from itl_dist.model.kernels import Kernel
from itl_dist.model.steps.base import adjust
from itl_dist.model.tasks import Task
from itl_dist.settings import Metric
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.boosting import Grower
from itl_dist.training.builders.category import CategoryPart
from itl_dist.training.builders.linear import LinearPart
from itl_dist.training.builders.metric import embedding
from itl_dist.training.builders.ridge import Ridge, RidgeFit, typical_distance
from itl_dist.training.builders.screening import unconstrained
from itl_dist.training.builders.smooth import SmoothPart
from itl_dist.training.builders.trees import PartitionPart
from itl_dist.training.effort import Effort
from itl_dist.training.spec import Spec

_RIDGE_VALIDATION_ROWS = 3000
_TWO_MODES_MARGIN = 0.05
"""A point model misses how two modes' shares vary, and a bent scale hides a little of that."""
_WIDTHS = {"laplace": (2.0, 0.4), "matern": (3.0, 1.0, 0.35, 9.0)}


@dataclass(frozen=True)
class Pilot:
    """A variant of the task, and a spec for each metric that is worth a trial.

    ``signal`` is the share of the target's variance that a point model explains.
    """

    task: Task
    candidates: list[Spec]
    residual_scale: float = defaults.UNTUNED_SCALE
    signal: float = 1.0

    @classmethod
    def run(
        cls,
        context: BuildContext,
        variants: Sequence[Task],
        spec: Spec,
        any_kernel: bool,
        effort: Effort,
    ) -> "Pilot":
        """Judge each variant by its residuals on rows that a point model did not see."""
        count = defaults.pilot_rows(len(context.fields))
        rows = context.rows[: count // (4 if effort.search == "quick" else 1)]
        context = replace(context, rows=rows)
        linear = spec.first(LinearPart)
        smooth = spec.first(SmoothPart) or SmoothPart(
            name="laplace", metric=linear.metric if linear else None
        )
        plain: Metric = smooth.metric or ("raw" if smooth.name == "chi2" else "rank")
        if spec.first(PartitionPart) and len(rows) >= defaults.BOOSTED_PILOT_ROWS:
            validation, rest = rows[: len(rows) // 4], rows[len(rows) // 4 :]
            residuals = _boosted_residuals(replace(context, rows=rest), validation, variants)
        else:
            validation = rows[:_RIDGE_VALIDATION_ROWS]
            points = embedding(unconstrained(context), plain)(validation.X)
            kernel = Kernel(smooth.name, smooth.bandwidth or typical_distance(points))
            ridge = Ridge(kernel, points, defaults.RIDGE_CENTERS, validation.weight)
            residuals = [ridge.fit(task.point_target(validation.y)).residuals for task in variants]
        best = _best_variant(variants, validation, residuals)
        task, candidates = variants[best], [spec]
        scale, signal = _measure(task, validation, residuals[best])
        if smooth in spec.parts:
            profiles = ["matern", "laplace"] if any_kernel else [smooth.name]
            candidates, (other_scale, other_signal) = _smooth_parts(
                replace(context, task=task), spec, smooth, plain, profiles
            )
            scale, signal = min(scale, other_scale), max(signal, other_signal)
        if spec.first(CategoryPart) and any(
            field.categories >= MAX_BINS for field in context.fields
        ):
            signal = 1.0  # No point model here tells that many apart, so none can rule them out.
        return cls(task, candidates, scale, signal)

    def starting_specs(self, rows: float) -> list[Spec]:
        """The candidates with the user's λ and κ, or else values from which the search is short."""
        regularization = self.residual_scale / rows / max(self.signal, 0.03)
        smoothing = self.task.default_smoothing(self.residual_scale)
        return [
            replace(
                spec,
                regularization=spec.regularization or regularization,
                smoothing=spec.smoothing or smoothing,
            )
            for spec in self.candidates
        ]


def _boosted_residuals(
    context: BuildContext, validation: Rows, variants: Sequence[Task]
) -> list[Array]:
    """For each variant's target, the residuals of a small boosted model on the validation rows."""
    rows, fields = context.rows, context.fields
    bins = Bins.learn(rows.X, fields, [defaults.bins(len(rows), len(fields))] * len(fields))
    grower = Grower(bins, fields, 1, context.seed)

    def residuals(task: Task) -> Array:
        data = grower.dataset(replace(rows, y=task.point_target(rows.y)))
        unseen = replace(validation, y=task.point_target(validation.y))
        booster = grower.boost(
            data, 64, grower.dataset(unseen, data), num_leaves=31, learning_rate=0.15
        )
        return unseen.y - booster.predict(bins(validation.X), num_threads=1)

    return list(ordered_map(residuals, variants, context.threads))


def _smooth_parts(
    context: BuildContext, spec: Spec, part: SmoothPart, plain: Metric, profiles: Sequence[str]
) -> tuple[list[Spec], tuple[float, float]]:
    """A spec for each promising metric, and `_measure` of the first.

    They are compared by leave-one-out error, on other rows than the metric's if there are enough.
    """
    rows, task = context.rows, context.task
    fresh = len(rows) > 1.25 * defaults.RIDGE_ROWS
    validation = (rows[defaults.RIDGE_ROWS :] if fresh else rows)[:_RIDGE_VALIDATION_ROWS]

    def tuned(metric: Metric) -> tuple[RidgeFit, Spec]:
        points = embedding(context, metric)(validation.X)
        labelled = Rows(points, task.point_target(validation.y), validation.weight)
        fit, kernel = _best_kernel(profiles, part, labelled, context.threads)
        parts = (
            replace(other, name=kernel.name) if other is part else other for other in spec.parts
        )
        renamed = replace(spec, parts=tuple(parts))
        return fit, renamed.with_settings(metric=metric, bandwidth=kernel.bandwidth)

    metrics = [plain]
    if part.metric is None and plain == "rank" and len(context.fields) > 1 and len(rows) >= 40:
        metrics.append("learned")
    embedding(context, plain)  # Both metrics start from it.
    (fit, first), *others = ordered_map(tuned, metrics, context.threads)
    candidates = [first]
    for learned, second in others:
        if fresh and learned.error < fit.error:
            fit, candidates = learned, [second]
        elif not fresh and learned.error < 0.98 * fit.error:
            candidates.append(second)  # The metric has seen these rows, so folds must confirm it.
    return candidates, _measure(task, validation, fit.residuals)


def _best_kernel(
    names: Sequence[str], part: SmoothPart, points: Rows, threads: int
) -> tuple[RidgeFit, Kernel]:
    """Each profile at several widths. Of those that tie within noise, the earliest."""
    typical = typical_distance(points.X)
    shapes = dict.fromkeys(
        (name, part.bandwidth or typical * factor)
        for name in names
        for factor in _WIDTHS.get(name, _WIDTHS["matern"])
    )
    kernels = [Kernel(*shape) for shape in shapes]
    centers = min(defaults.RIDGE_CENTERS, max(2 * (part.n_centers or defaults.RIDGE_CENTERS), 128))

    def ridge_fit(kernel: Kernel) -> RidgeFit:
        return Ridge(kernel, points.X, centers, points.weight).fit(points.y)

    fits = list(ordered_map(ridge_fit, kernels, threads))
    best = np.abs(min(fits, key=lambda fit: fit.error).residuals)
    return next(
        (fit, kernel)
        for fit, kernel in zip(fits, kernels, strict=True)
        if not weighted.clear_gain(np.abs(fit.residuals), best, points.weight, 1.0)
    )


def _measure(task: Task, rows: Rows, residuals: Array) -> tuple[float, float]:
    """The typical size of a residual, and the share of the variance that is explained."""
    sizes, weight = np.abs(residuals), rows.weight
    # The median alone would vanish where most targets are one value.
    scale = max(weighted.quantile(sizes, weight, 0.5), np.average(sizes, weights=weight) / 2, 1e-3)
    deviation = weighted.mean_and_deviation(task.point_target(rows.y), weight)[1] or 1.0
    return float(scale), float(1 - np.average(sizes**2, weights=weight) / deviation**2)


def _best_variant(variants: Sequence[Task], rows: Rows, residuals: Sequence[Array]) -> int:
    """The first variant, unless another is clearly better."""
    if len(variants) == 1:
        return 0
    losses = [_losses(task, rows, errors) for task, errors in zip(variants, residuals, strict=True)]
    best = int(np.argmin([rows.weight @ loss for loss in losses]))
    # On few rows, a flexible transform gains by fitting the very targets that judge it.
    margin = 1 + 2 / len(rows) + _TWO_MODES_MARGIN * _have_two_modes(residuals[0], rows.weight)
    return best if weighted.clear_gain(losses[0], margin * losses[best], rows.weight, 1.0) else 0


def _have_two_modes(residuals: Array, weight: Array) -> bool:
    """Whether kurtosis less squared skewness is below 1.8, which a flat distribution has."""
    mean, deviation = weighted.mean_and_deviation(residuals, weight)
    z = (residuals - mean) / (deviation or 1.0)
    return bool(np.average(z**4, weights=weight) - np.average(z**3, weights=weight) ** 2 < 1.8)


def _losses(task: Task, rows: Rows, residuals: Array) -> Array:
    """The loss of curves that have the point model's middle and one common, calibrated shape."""
    grid, target = task.warp(task.default_anchors(25, len(rows))[0]), task.point_target(rows.y)
    curves = Curves(grid, (target - residuals)[:, None] + _measure(task, rows, residuals)[0] * grid)
    return task.criterion(adjust(curves, level_steps(task, curves, rows)), rows.y)
