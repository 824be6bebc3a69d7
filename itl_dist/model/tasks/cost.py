"""Infinite cost-sensitive classification: one decision for every ratio of the two costs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_expit, logit

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss, pointwise, positive_part, softplus
from itl_dist.model.steps.base import CurveStep, Promise
from itl_dist.model.tasks.base import Answer, Task
from itl_dist.model.tasks.classes import ManyClassTask
from itl_dist.model.tasks.columns import Signs
from itl_dist.model.tasks.labels import Label, class_numbers, find_classes, has_label

Surrogate = Literal["logistic", "hinge"]

REACH = float(np.log(10_000))
"""The default anchors span cost ratios from 1 / 10,000 to 10,000."""
LARGEST_ODDS = 30.0
"""As log-odds. It lies inside z(±1), so the ends flag every row and none."""


@pointwise
def hinge(h: float, y: float, width: float, level: float, smoothing: float) -> tuple[float, float]:
    """(1 + θ y) / 2 · ψ₊(1 - y h), for y = ±1."""
    cost = 0.5 * (1.0 + level * y)
    value, slope = positive_part(1.0 - y * h, smoothing)
    return cost * value, -cost * y * slope


@pointwise
def logistic(
    h: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """(1 + θ y) / 2 · log(1 + exp(-y h)), for y = ±1."""
    cost = 0.5 * (1.0 + level * y)
    value, slope = softplus(-y * h)
    return cost * value, -cost * y * slope


def log_odds(curves: Curves) -> Array:
    """log p / (1 - p) for each row: a decision turns where the cost ratio is (1 - p) / p."""
    return np.asarray(
        np.clip(-curves.position(np.zeros(len(curves.values))), -LARGEST_ODDS, LARGEST_ODDS)
    )


@record("odds_map")
class OddsMap(CurveStep):
    """Platt's scaling. Each curve becomes z + ``factor`` · log-odds + ``shift``."""

    stage = "levels"
    ensures = Promise.TOTALS
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER
    tilts_tails = False

    factor: float
    shift: float

    def __call__(self, curves: Curves) -> Curves:
        odds = self.factor * log_odds(curves) + self.shift
        return Curves(curves.grid, odds[:, None] + curves.grid)


@record("cost_task")
class CostTask(Task):
    """A miss costs (1 + θ) / 2 and a false alarm (1 - θ) / 2; h(x)(θ) > 0 flags a row.

    z is the logarithm of their ratio. ``labels`` holds the negative class, then the positive,
    and ``spellings`` the text by which each is recognised whatever the column's type.
    """

    name: ClassVar[str] = "cost"
    prefix: ClassVar[str] = "cost"
    options: ClassVar[tuple[str, ...]] = ("surrogate", "positive_class", "monotonic_cst")
    default_level = 0.0
    default_answer: ClassVar[str] = "probability"
    tree_objective: ClassVar[str] = "binary"
    fits_residuals: ClassVar[bool] = False
    kernel_parts: ClassVar[tuple[str, ...]] = (
        "partition",
        "category",
        "laplace",
        "linear",
        "trend",
    )
    level_label: ClassVar[str] = "cost level"
    loss_label: ClassVar[str] = "mean cost"
    surrogate: Surrogate = "logistic"
    positive_class: Label | None = None
    labels: tuple[Label, ...] = ()
    spellings: tuple[str, ...] = ()
    monotonic_cst: Signs | None = None

    @property
    def level_range(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def score_levels(self) -> Array:
        return np.arange(-9, 10) / 10

    def allows(self, levels: Array) -> tuple[Array, str]:
        return np.abs(levels) <= 1, "from -1 to 1"

    def warp(self, levels: Array) -> Array:
        return np.asarray(2 * np.arctanh(_inside(levels)))

    def unwarp(self, z: Array) -> Array:
        return np.asarray(np.tanh(z / 2))

    def warp_slope(self, levels: Array) -> Array:
        return np.asarray(2 / (1 - _inside(levels) ** 2))

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """Even in z, with tails far heavier than those of an even θ."""
        z = np.linspace(-REACH, REACH, count) if count > 1 else np.zeros(1)
        weights = 1 / np.cosh(z / 2)
        return self.unwarp(z), weights / weights.sum()

    def present(self, target: pa.ChunkedArray, name: str) -> Array:
        return has_label(target)

    def bind(self, target: pa.ChunkedArray, name: str) -> Task:
        """Find the classes. Of two, the larger is the positive unless the user says otherwise."""
        labels, spellings = find_classes(target, name)
        if len(labels) > 2:
            for option in self.options:
                if getattr(self, option) != getattr(CostTask, option):
                    raise InputError(
                        f"{option} is for two classes, but the target {name!r} has {len(labels)}"
                    )
            return ManyClassTask(labels, spellings)
        if self.positive_class in (labels[0], spellings[0]):
            labels, spellings = labels[::-1], spellings[::-1]
        elif self.positive_class not in (None, labels[1], spellings[1]):
            shown = ", ".join(spellings)
            raise InputError(f"positive_class={self.positive_class!r} is not one of: {shown}")
        return replace(self, labels=labels, spellings=spellings)

    def read(self, target: pa.ChunkedArray, name: str) -> Array:
        """+1 for the positive class and -1 for the other."""
        return 2 * class_numbers(target, name, self.spellings) - 1

    def tree_targets(self, y: Array) -> Array:
        """The position of each row's class among the ``labels``."""
        return y > 0

    @property
    def loss(self) -> Loss:
        return hinge if self.surrogate == "hinge" else logistic

    def default_smoothing(self, residual_scale: float) -> float:
        """The margin sets the scale of h, whatever the residuals."""
        return 0.5

    @property
    def tunes_smoothing(self) -> bool:
        return self.surrogate == "hinge"

    def answer(self, curves: Curves, levels: Array) -> Array:
        """Class labels."""
        return np.asarray(np.array(self.labels)[self._flags(curves, levels).astype(np.intp)])

    def answer_as_number(self, curves: Curves, levels: Array) -> Array:
        """1 for the positive class, and 0 for the other."""
        return self._flags(curves, levels).astype(np.float64)

    @property
    def answers(self) -> Mapping[str, Answer]:
        return {
            "probability": lambda model, X: expit(log_odds(model.curves(X))),
            "log_probabilities": lambda model, X: self.log_probabilities(model.curves(X)),
        }

    def log_probabilities(self, curves: Curves) -> Array:
        """(n, 2), in the order of ``labels``."""
        return np.asarray(log_expit(np.outer(log_odds(curves), [-1, 1])))

    @property
    def output_stages(self) -> tuple[str, ...]:
        return *super().output_stages, "sets"

    @property
    def calibration(self) -> str:
        return "odds"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        return np.asarray(
            grid + np.clip(logit(np.average(y > 0, weights=weight)), -LARGEST_ODDS, LARGEST_ODDS)
        )

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The cost of each decision."""
        return np.asarray((y != answers) * (1 + y * levels) / 2)

    def losses_at(self, curves: Curves, y: Array, levels: Array) -> Array:
        return self.answer_losses(y[:, None], np.where(self._flags(curves, levels), 1, -1), levels)

    def criterion(self, curves: Curves, y: Array) -> Array:
        """The log loss, which is the cost integrated over all z."""
        return np.asarray(np.logaddexp(0, -y * log_odds(curves)))

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        flags, positive = self._flags(curves, self.score_levels), y > 0
        return {
            "positive": positive,
            "caught": flags & positive[:, None],
            "cleared": ~flags & ~positive[:, None],
            "log_loss": self.criterion(curves, y),
            "brier": (expit(log_odds(curves)) - positive) ** 2,
        }

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """A rate is left out if no row has its class."""
        scores = {name: means[name] for name in ("log_loss", "brier")}
        if means["positive"] > 0:
            scores["sensitivity"] = means["caught"] / means["positive"]
        if means["positive"] < 1 - 1e-12:
            scores["specificity"] = means["cleared"] / (1 - means["positive"])
        return {"mean_cost": means["loss_by_level"].mean(), **scores}

    def _flags(self, curves: Curves, levels: Array) -> Array:
        return np.asarray(log_odds(curves)[:, None] + self.warp(levels) > 0)


def _inside(levels: Array) -> Array:
    return np.asarray(np.clip(levels, -1 + 1e-15, 1 - 1e-15))
