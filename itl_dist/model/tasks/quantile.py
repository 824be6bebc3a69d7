"""Infinite quantile regression, and its Huber relative, M-quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.special import ndtr

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.distribution import Distributions
from itl_dist.model.losses import Loss, absolute_value, crossing, pointwise
from itl_dist.model.target_scale import Support, TargetScale
from itl_dist.model.tasks.base import Answer
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.regression import RegressionTask

Transform = Literal["auto", "none", "linear", "log", "asinh", "normal"]


@pointwise
def pinball(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """The pinball loss, averaged over targets within max(κ, width) of y."""
    reach = max(smoothing, width)
    size, sign = absolute_value(h - y, reach)
    return 0.5 * size + 0.25 * reach + (0.5 - level) * (h - y), 0.5 * sign + 0.5 - level


@pointwise
def asymmetric_huber(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """|θ - 1[y < h]| ψ₁(y - h)."""
    size, sign = absolute_value(h - y, smoothing)
    side = 1.0 - level if y < h else level
    return side * size, side * sign


@record("quantile_task")
class QuantileTask(RegressionTask):
    """h(x)(θ) is the θ-quantile of the target, or with ``huber`` its M-quantile.

    Quantiles commute with increasing maps, so they may be fitted on any scale of the target.
    M-quantiles do not, and promise no coverage, so they are not transformed or calibrated.
    """

    name: ClassVar[str] = "quantile"
    prefix: ClassVar[str] = "q"
    options: ClassVar[tuple[str, ...]] = (
        "bounds",
        "target_transform",
        "huber",
        "monotonic_cst",
        "exposure_column",
        "censored_column",
    )
    loss_label: ClassVar[str] = "pinball loss"
    target_transform: Transform = "auto"
    huber: bool = False
    monotonic_cst: Signs | None = None
    exposure_column: str | int | None = None

    @classmethod
    def of(cls, censored_column: str | int | None = None, **options: Any) -> "QuantileTask":
        if censored_column is None:
            return cls(**options)
        from itl_dist.model.tasks.censored import CensoredTask  # It is a subclass.

        return CensoredTask(censored_column=censored_column, **options)

    def __post_init__(self) -> None:
        if self.exposure_column is not None and (self.huber or self.target_transform == "none"):
            other = "huber=True" if self.huber else "target_transform='none'"
            raise InputError(f"exposure_column needs the chance of no claim, which {other} lacks")

    def variants(self, y: Array, weight: Array) -> Sequence[Self]:
        wanted = "none" if self.huber else self.target_transform
        names: list[Transform] = ["linear", "log", "asinh", "normal"]
        if len(y) < 200:  # Too few to place the knots of the last.
            names.pop()
        names, support = names if wanted == "auto" else [wanted], Support.of(y, weight)
        scales = (_scale(name, y, weight, support).bounded(y, self.bounds) for name in names)
        return [
            replace(self, target_transform=name, scale=scale)
            for name, scale in zip(names, scales, strict=True)
        ]

    @property
    def bends_target(self) -> bool:
        return self.target_transform in ("log", "asinh", "normal")

    def choices(self) -> dict[str, Any]:
        return {"target_transform": self.target_transform}

    @property
    def loss(self) -> Loss:
        return asymmetric_huber if self.huber else pinball

    @property
    def crossing_loss(self) -> Loss:
        return crossing

    def default_smoothing(self, residual_scale: float) -> float:
        """Huber's usual cut-off for M-quantiles."""
        return 1.345 * residual_scale if self.huber else super().default_smoothing(residual_scale)

    @property
    def tunes_smoothing(self) -> bool:
        return not self.huber

    @property
    def answers(self) -> Mapping[str, Answer]:
        if self.huber:
            return {}
        return {
            "distribution": Distributions.of,
            "mean": lambda model, X: Distributions.of(model, X).mean(),
        }

    @property
    def description(self) -> str:
        if not self.huber:
            return super().description
        return "huber=True fits M-quantiles, which are not the quantiles of the target"

    @property
    def calibration(self) -> str | None:
        return None if self.huber else "quantiles"

    @property
    def output_stages(self) -> tuple[str, ...]:
        """With an exposure, the tails and the mean are those of the claims."""
        if self.huber:
            return super().output_stages
        if self.exposure_column is not None:
            return "constraints", "levels", "shape", "exposure"
        return "constraints", "shift", "levels", "shape", "tails", "mean", "groups"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        return self.encode(weighted.quantile(y, weight, ndtr(grid)))[0]

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The pinball loss, not smoothed."""
        residual = y - answers
        return np.asarray(residual * (levels - (residual < 0)))

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        levels = self.score_levels
        below, at_most = self.shares_below(y[:, None], self.answer(curves, levels), levels)
        return super().statistics(curves, y) | {"below": below, "at_most": at_most}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """A level is met when it lies between the shares below and at or below its answer."""
        scores = {"pinball": means["loss_by_level"].mean(), **super().scores(means)}
        if self.huber:
            return scores
        coverage = np.clip(self.score_levels, means["below"], means["at_most"])
        error = np.abs(coverage - self.score_levels).max()
        return scores | {"coverage": coverage, "coverage_error": error}


def _scale(transform: Transform, y: Array, weight: Array, support: Support) -> TargetScale:
    values, shares = support.values, support.shares
    if transform == "none" or len(values) == 1:
        return TargetScale.linear(y, weight)
    if transform == "log":
        width = weighted.quantile(values[1:], shares[1:], 0.1) - values[0]
        scale = TargetScale.asinh(y, weight, values[0] - width, width)
    elif transform == "asinh":
        middle = float(weighted.quantile(values, shares, 0.5))
        distance = np.abs(values - middle)
        width = weighted.quantile(distance[distance > 0], shares[distance > 0], 0.5)
        scale = TargetScale.asinh(y, weight, middle, 2 * float(width))
    elif transform == "normal":
        scale = TargetScale.normal(y, weight, support)
    else:
        scale = TargetScale.linear(y, weight)
    return scale.with_atoms(y, weight, support)
