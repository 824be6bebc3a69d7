"""The infinite one-class SVM: a density level set for every share of outliers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, cast

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, logsumexp

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss, pointwise, positive_part
from itl_dist.model.steps.base import CurveStep, Promise
from itl_dist.model.tasks.base import Answer, Task

if TYPE_CHECKING:
    from itl_dist.model.fitted import Model

FAINT = 1e-6
"""Below this share of t, h is mostly the error of the basis, and a row counts as distant."""
DISTANT = -750.0
"""The turning point of a distant row: below z(θ) for every positive float θ."""
_FEW_ROWS = 5


@pointwise
def outlier_hinge(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """ψ₊(t - h) / θ. The argument ``h`` is already h - t, since the bias is -t."""
    value, slope = positive_part(-h, smoothing)
    return value / level, -slope / level


def turning_point(curves: Curves) -> Array:
    """The z above which each row is outside. Past the grid, the nearest level ranks the rows."""
    grid, first, last = curves.grid, curves.values[:, 0], curves.values[:, -1]
    crossing = np.where(last <= 0, grid[-1] - last, curves.position(np.zeros(len(first))))
    return np.where(first > 0, grid[0] - first, crossing)


def outlier_score(model: "Model", X: Array) -> Array:
    """The logit (n,) of the level above which a row is outside, or less for a distant row."""
    scores, basis = turning_point(model.curves(X)), cast(NystromBasis, model.kernel.basis.parts[0])
    if (distant := scores < DISTANT + 1).any():
        scores[distant] = DISTANT - cdist(basis.embedding(X[distant]), basis.centers).min(axis=1)
    return scores


def log_density(curves: Curves) -> Array:
    """The logarithm of h / t, averaged over the grid."""
    return np.asarray(logsumexp(-curves.values, axis=1) - np.log(len(curves.grid)))


@record("share_map")
class ShareMap(CurveStep):
    """Put each row's turning point at the share of held-out rows that are more unusual."""

    stage = "levels"
    ensures = Promise.COVERAGE

    depths: Annotated[Array, "share_knot"]
    positions: Annotated[Array, "share_knot"]

    def __call__(self, curves: Curves) -> Curves:
        depth = log_density(curves)
        beyond = depth - np.clip(depth, self.depths[0], self.depths[-1])
        turn = np.interp(depth, self.depths, self.positions) + beyond
        return Curves(curves.grid, curves.grid - np.maximum(turn, DISTANT)[:, None])


@record("level_set_task")
class LevelSetTask(Task):
    """A row is inside when h(x)(θ) ≥ t(θ), and a share θ of the rows falls outside.

    The model's bias is -t. The penalty is ½ Σ_j w_j ‖h(·)(θ_j)‖² + λ/2 ‖t‖², and z = logit θ.
    """

    name: ClassVar[str] = "level-set"
    prefix: ClassVar[str] = "inside"
    default_level = 0.05
    supervised: ClassVar[bool] = False
    kernel_parts: ClassVar[tuple[str, ...]] = ("isolation",)
    calibration_carries_over: ClassVar[bool] = False  # Densities are flat at their peaks.
    bias_slope: ClassVar[float] = 1.0
    level_label: ClassVar[str] = "outlier share"
    loss_label: ClassVar[str] = "depth outside the set"
    coverage_label: ClassVar[str] = "share of rows outside"

    @property
    def level_range(self) -> tuple[float, float]:
        """The loss grows as 1 / θ, so the rules stop short of 0."""
        return 0.01, 1.0

    @property
    def score_levels(self) -> Array:
        return np.array([0.01, 0.05, 0.1, 0.3, 0.5, 0.9])

    def allows(self, levels: Array) -> tuple[Array, str]:
        return (levels > 0) & (levels <= 1), "above 0 and at most 1"

    def warp(self, levels: Array) -> Array:
        return np.asarray(logit(np.minimum(levels, 1 - 1e-15)))

    def unwarp(self, z: Array) -> Array:
        return np.asarray(expit(z))

    def warp_slope(self, levels: Array) -> Array:
        return np.asarray(1 / (levels * np.maximum(1 - levels, 1e-15)))

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """Even in z, from a level that has a few rows outside it."""
        first = np.clip(_FEW_ROWS / rows, 0.01, 0.05)
        levels = expit(np.linspace(logit(first), logit(0.95), count))
        weights = np.sqrt(levels * (1 - levels))
        return levels, weights / weights.sum()

    def thin_levels(self, levels: Array, rows: float) -> Array:
        return np.asarray((levels * rows < _FEW_ROWS) & (levels < self.default_level))

    @property
    def loss(self) -> Loss:
        return outlier_hinge

    def ridges(self, regularization: float, spectrum: Array) -> tuple[Array, float]:
        """The level features are orthogonal under the anchors, so the mixed norm is diagonal."""
        return spectrum, regularization

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        """log(t / h), which has no units, so that folds and the final fit can be compared."""
        threshold = np.maximum(-bias, FAINT * np.abs(bias).max() or 1.0)
        ratio = np.maximum(h / threshold, FAINT)
        distant = (ratio == FAINT).all(axis=1, keepdims=True)
        return Curves(grid, np.where(distant, grid - DISTANT, -np.log(ratio))).rearranged()

    def answer(self, curves: Curves, levels: Array) -> Array:
        """+1 inside and -1 outside."""
        return np.where(turning_point(curves)[:, None] >= self.warp(levels), 1, -1)

    @property
    def answers(self) -> Mapping[str, Answer]:
        return {"score": outlier_score}

    @property
    def calibration(self) -> str:
        return "shares"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        """With no inputs to go by, h is 0: every row is outside, from the grid's start."""
        return np.asarray(grid - grid[0] - np.log(FAINT))

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        raise InputError(f"a {self.name} model has no actuals to be compared with")

    def losses_at(self, curves: Curves, y: Array, levels: Array) -> Array:
        """How far outside a row lies, in z, over θ. Rows like the training rows average near 1."""
        turn = np.maximum(turning_point(curves), np.log(FAINT))[:, None]
        return np.asarray(np.maximum(self.warp(levels) - turn, 0) / levels)

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        return {"outside": self.answer(curves, self.score_levels) < 0}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """``coverage`` is the share of rows flagged."""
        error = np.abs(means["outside"] - self.score_levels).max()
        return {"coverage": means["outside"], "coverage_error": error}
