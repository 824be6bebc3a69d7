"""Infinite expectile regression: least squares with unequal weights on the two sides."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtr

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss, pointwise
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks.base import Answer
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.regression import RegressionTask


@pointwise
def asymmetric_square(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """|θ - 1[y < h]| (y - h)²."""
    side = 1.0 - level if y < h else level
    return side * (h - y) * (h - y), 2.0 * side * (h - y)


@pointwise
def squared_crossing(
    slope: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """max(0, -∂h/∂θ)², the penalty on a curve that falls."""
    fall = min(slope, 0.0)
    return fall * fall, 2.0 * fall


@record("expectile_task")
class ExpectileTask(RegressionTask):
    """h(x)(θ) is the θ-expectile of the target, and so the mean at θ = 0.5.

    Expectiles commute with linear maps only, so the target is standardised and no more.
    """

    name: ClassVar[str] = "expectile"
    prefix: ClassVar[str] = "e"
    loss_label: ClassVar[str] = "expectile loss"
    options: ClassVar[tuple[str, ...]] = ("bounds", "monotonic_cst")
    monotonic_cst: Signs | None = None

    def variants(self, y: Array, weight: Array) -> Sequence[Self]:
        return [replace(self, scale=TargetScale.linear(y, weight).bounded(y, self.bounds))]

    @property
    def loss(self) -> Loss:
        return asymmetric_square

    @property
    def crossing_loss(self) -> Loss:
        return squared_crossing

    @property
    def tunes_smoothing(self) -> bool:
        """The loss is smooth as it is."""
        return False

    @property
    def answers(self) -> Mapping[str, Answer]:
        return {"mean": lambda model, X: model.answer(X, np.array([0.5]))[:, 0]}

    @property
    def calibration(self) -> str:
        return "expectiles"

    @property
    def output_stages(self) -> tuple[str, ...]:
        return "constraints", "shift", "levels", "mean", "groups"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        """Each value is the expectile at the level given by the share of |u - value| below it."""
        order = np.argsort(y)
        u, share = self.encode(y)[0][order], weight[order] / weight.sum()
        below = np.r_[0.0, np.cumsum(np.cumsum(share)[:-1] * np.diff(u))]
        total = 2 * below + share @ u - u
        if not below[-1] > 0:
            return np.full(len(grid), u[0])
        # Both sums are linear between targets, so the root within a piece is exact.
        levels = ndtr(grid)
        k = np.clip(np.searchsorted(below / total, levels), 1, len(u) - 1)
        before, after = (below[row] - levels * total[row] for row in (k - 1, k))
        part = np.divide(before, before - after, out=np.zeros(len(grid)), where=before != after)
        return np.asarray(u[k - 1] + part * (u[k] - u[k - 1]))

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The asymmetric squared error."""
        residual = y - answers
        return np.asarray(np.abs(levels - (residual < 0)) * residual**2)

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        residual = y[:, None] - self.answer(curves, self.score_levels)
        sizes = {"below": np.maximum(-residual, 0), "distance": np.abs(residual)}
        return super().statistics(curves, y) | sizes

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """``balance``, the share of absolute error that lies below the answer, should be θ."""
        distance = means["distance"]
        balance = np.divide(means["below"], distance, out=self.score_levels, where=distance > 0)
        return {
            "expectile_loss": means["loss_by_level"].mean(),
            **super().scores(means),
            "balance": balance,
            "balance_error": np.abs(balance - self.score_levels).max(),
        }
