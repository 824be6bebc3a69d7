"""Infinite support-vector regression: one fit for every width of the tube."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from itl_dist._util import weighted
from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss, pointwise, positive_part
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks.regression import RegressionTask

_KNEE = 0.05
"""z is linear in θ up to this share of the widest tube, and logarithmic beyond."""


@pointwise
def tube(h: float, y: float, width: float, level: float, smoothing: float) -> tuple[float, float]:
    """ψ₊(|y - h| - θ)."""
    value, slope = positive_part(abs(h - y) - level, smoothing)
    return value, slope if h > y else -slope


@record("svr_task")
class SVRTask(RegressionTask):
    """Errors up to θ cost nothing. θ runs from 0 to ``max_level``, in the target's units."""

    name: ClassVar[str] = "svr"
    prefix: ClassVar[str] = "svr"
    options: ClassVar[tuple[str, ...]] = ("bounds", "max_level")
    default_level = 0.0
    kernel_parts: ClassVar[tuple[str, ...]] = (
        "partition",
        "category",
        "laplace",
        "linear",
        "trend",
    )
    ordered_levels: ClassVar[bool] = False
    fans_out: ClassVar[bool] = False
    level_label: ClassVar[str] = "tube half-width"
    loss_label: ClassVar[str] = "error beyond the tube"
    max_level: float | None = None

    @property
    def level_range(self) -> tuple[float, float]:
        return 0.0, self.max_level or np.inf

    @property
    def score_levels(self) -> Array:
        return self.level_range[1] * np.array([0, 0.02, 0.05, 0.1, 0.2, 0.5])

    def allows(self, levels: Array) -> tuple[Array, str]:
        widest = self.level_range[1]
        return (levels >= 0) & (levels <= widest), f"from 0 to max_level, which is {widest:g}"

    def warp(self, levels: Array) -> Array:
        return np.asarray(np.arcsinh(levels / self._knee))

    def unwarp(self, z: Array) -> Array:
        return np.asarray(self._knee * np.sinh(z))

    def warp_slope(self, levels: Array) -> Array:
        return np.asarray(1 / np.hypot(levels, self._knee))

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """Even in z, so that most tubes are narrow."""
        return self.unwarp(np.linspace(0, np.arcsinh(1 / _KNEE), count)), np.full(count, 1 / count)

    def thin_levels(self, levels: Array, rows: float) -> Array:
        """No level is extrapolated."""
        return np.zeros(levels.shape, bool)

    def variants(self, y: Array, weight: Array) -> Sequence[Self]:
        """Standardise. The widest tube is by default two deviations, rounded to two digits."""
        scale = TargetScale.linear(y, weight).bounded(y, self.bounds)
        widest = self.max_level or float(f"{2 * np.ptp(scale.y):.2g}")
        return [replace(self, scale=scale, max_level=widest)]

    def choices(self) -> dict[str, Any]:
        return {"max_level": self.max_level}

    @property
    def loss(self) -> Loss:
        return tube

    def loss_levels(self, levels: Array) -> Array:
        """Widths on the standardised scale."""
        return np.asarray(levels / np.ptp(self.scale.y))

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        """A wider tube may move the answer either way, so there is no order to restore."""
        return Curves(grid, h + bias)

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        """The loss is half of |y - θ - h| + |y + θ - h|, less θ, so a median minimises it."""
        u, both = self.encode(y[:20_000])[0], np.tile(weight[:20_000], 2)
        widths = self.loss_levels(self.unwarp(grid))
        return np.array(
            [weighted.quantile(np.r_[u - width, u + width], both, 0.5) for width in widths]
        )

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The error beyond the tube."""
        return np.asarray(np.maximum(np.abs(y - answers) - levels, 0))

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        return {"in_tube": self.level_losses(curves, y) == 0}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        losses = means["loss_by_level"]
        return {
            "tube_loss": losses.mean(),
            "absolute_error": losses[0],
            "in_tube": means["in_tube"],
        }

    @property
    def _knee(self) -> float:
        return _KNEE * self.level_range[1]
