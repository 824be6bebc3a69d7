"""The LASSO: linear least squares with an ℓ1 penalty, for every size of that penalty."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.tasks.base import Answer, Task


@record("lasso_task")
class LassoTask(Task):
    """h(x)(θ) minimises half the mean squared error plus θ λ_max ‖β‖₁, on standardised columns.

    λ_max is the least penalty that zeroes every coefficient. The ``default_level`` is the one that
    held-out rows chose.
    """

    name: ClassVar[str] = "lasso"
    prefix: ClassVar[str] = "lasso"
    numeric_target: ClassVar[bool] = True
    ordered_levels: ClassVar[bool] = False
    trainer: ClassVar[str] = "lasso"
    warm_starts: ClassVar[bool] = False
    written_answers: ClassVar[tuple[str, ...]] = ("mean",)
    level_label: ClassVar[str] = "penalty, as a share of the largest"
    loss_label: ClassVar[str] = "squared error"
    pictures: ClassVar[tuple[str, ...]] = ("path",)
    default_level: float = 0.01

    @property
    def level_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def score_levels(self) -> Array:
        return np.array([0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3])

    def allows(self, levels: Array) -> tuple[Array, str]:
        return (levels >= 0) & (levels <= 1), "from 0 to 1"

    def warp(self, levels: Array) -> Array:
        return levels

    def unwarp(self, z: Array) -> Array:
        return z

    def warp_slope(self, levels: Array) -> Array:
        return np.ones_like(levels)

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        return Curves(grid, h + bias)

    def answer(self, curves: Curves, levels: Array) -> Array:
        return curves.at(levels)

    @property
    def answers(self) -> Mapping[str, Answer]:
        return {"mean": lambda model, X: model.answer(X, np.array([self.default_level]))[:, 0]}

    @property
    def description(self) -> str:
        return "the model is a LASSO, whose path is solved exactly"

    @property
    def output_stages(self) -> tuple[str, ...]:
        return ()

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The squared error."""
        return np.asarray((y - answers) ** 2)

    def criterion(self, curves: Curves, y: Array) -> Array:
        """That at the default level."""
        return self.losses_at(curves, y, np.array([self.default_level]))[:, 0]

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        return {"squared_error": self.criterion(curves, y)}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        return {"squared_error": means["squared_error"]}
