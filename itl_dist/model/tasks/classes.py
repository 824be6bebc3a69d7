"""More than two classes: a softmax over h(x)(k), with the classes where the levels were."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy.special import log_softmax

from itl_dist._util.records import Array, record
from itl_dist.compute.elementary import decay
from itl_dist.model.curves import Curves
from itl_dist.model.losses import JointLoss, Loss, pointwise
from itl_dist.model.tasks.base import Answer, Task
from itl_dist.model.tasks.labels import NEW_CLASS, Label, class_numbers, has_label

if TYPE_CHECKING:
    from itl_dist.model.fitted import Model

PROBABILITY_OF = "probability_"
"""With a class's text, names the answer that is its probability."""


@pointwise
def softmax_loss(h: Array, rows: Array, anchors: Array, bias_gradient: Array) -> float:
    """log Σ_k exp(h_k) - h_y + 0.02, where the target y is a class's number.

    The solver stops on a small relative gain. Without the constant, separable classes have none.
    """
    classes, count = h.shape
    top, sums = np.full(count, -np.inf, h.dtype), np.zeros(count, h.dtype)
    for k in range(classes):
        for i in range(count):
            h[k, i] += anchors[k, 2]
            top[i] = max(top[i], h[k, i])
    total = np.float64(0)
    for i in range(count):
        total += rows[2, i] * (top[i] - h[int(rows[0, i]), i] + 0.02)
    for k in range(classes):
        for i in range(count):
            h[k, i] = decay(top[i] - h[k, i])
            sums[i] += h[k, i]
    for i in range(count):
        total += rows[2, i] * np.log(sums[i])
        h[int(rows[0, i]), i] -= sums[i]
        sums[i] = rows[2, i] / sums[i]
    for k in range(classes):
        gradient = 0.0
        for i in range(count):
            h[k, i] *= sums[i]
            gradient += h[k, i]
        bias_gradient[k] += gradient
    return total


@record("many_class_task")
class ManyClassTask(Task):
    """A row's curve holds its logit for each of the ``labels``, which ``spellings`` recognise.

    The only level that can be asked is 0, at which all errors cost the same. Decisions under other
    costs follow from the probabilities.
    """

    name: ClassVar[str] = "cost"
    is_form: ClassVar[bool] = True
    prefix: ClassVar[str] = "cost"
    default_level = 0.0
    ordered_levels: ClassVar[bool] = False
    default_answer: ClassVar[str] = "probability"
    written_answers: ClassVar[tuple[str, ...]] = ("probability",)
    tree_objective: ClassVar[str] = "multiclass"
    fits_residuals: ClassVar[bool] = False
    kernel_fit: ClassVar[str] = "classes"
    warm_starts: ClassVar[bool] = False
    fixed_settings: ClassVar[Mapping[str, Any]] = {
        "level_kernel": "identity",
        "bias_kernel": "identity",
        "anchors": None,
    }
    kernel_parts: ClassVar[tuple[str, ...]] = ("partition", "category", "laplace", "linear")
    level_label: ClassVar[str] = "cost level"
    loss_label: ClassVar[str] = "error rate"
    pictures: ClassVar[tuple[str, ...]] = ("confusion",)
    labels: tuple[Label, ...]
    spellings: tuple[str, ...]

    @property
    def level_range(self) -> tuple[float, float]:
        return 0.0, len(self.labels) - 1.0

    @property
    def score_levels(self) -> Array:
        return np.zeros(1)

    def allows(self, levels: Array) -> tuple[Array, str]:
        return levels == 0, "0, since more than two classes take their costs as a matrix"

    def warp(self, levels: Array) -> Array:
        return levels

    def unwarp(self, z: Array) -> Array:
        return z

    def warp_slope(self, levels: Array) -> Array:
        return np.ones_like(levels)

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """One for each class."""
        classes = len(self.labels)
        return np.arange(float(classes)), np.full(classes, 1 / classes)

    def present(self, target: pa.ChunkedArray, name: str) -> Array:
        return has_label(target)

    def read(self, target: pa.ChunkedArray, name: str) -> Array:
        """The number of each row's class."""
        return class_numbers(target, name, self.spellings)

    def point_target(self, y: Array) -> Array:
        """The classes' numbers, with about unit variance."""
        return np.asarray(y / (len(self.labels) - 1) * 3.5 - 1.75)

    def tree_targets(self, y: Array) -> Array:
        return y.astype(np.intp)

    @property
    def tree_outputs(self) -> int:
        return len(self.labels)

    @property
    def loss(self) -> Loss:
        return JointLoss(softmax_loss)

    def default_smoothing(self, residual_scale: float) -> float:
        """The loss is smooth, so this only sets the step by which its curvature is measured."""
        return 0.25

    @property
    def tunes_smoothing(self) -> bool:
        return False

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        return Curves(grid, h + bias)

    def log_probabilities(self, curves: Curves) -> Array:
        """(n, classes), in the order of ``labels``."""
        return np.asarray(log_softmax(curves.values, axis=1))

    def answer(self, curves: Curves, levels: Array) -> Array:
        """The most probable class."""
        return np.asarray(np.array(self.labels)[self._decisions(curves, levels)])

    def answer_as_number(self, curves: Curves, levels: Array) -> Array:
        """Its probability."""
        return np.take_along_axis(self._chances(curves), self._decisions(curves, levels), axis=1)

    @property
    def answers(self) -> Mapping[str, Answer]:
        """``probability`` is that of the most probable class."""
        each = enumerate(self.spellings)
        return {
            "probability": lambda model, X: self._chances(model.curves(X)).max(axis=1),
            "log_probabilities": lambda model, X: self.log_probabilities(model.curves(X)),
        } | {PROBABILITY_OF + text: partial(self._chance_of, k) for k, text in each}

    @property
    def description(self) -> str:
        return f"the target has {len(self.labels)} classes"

    @property
    def calibration(self) -> str:
        return "classes"

    @property
    def output_stages(self) -> tuple[str, ...]:
        return "levels", "class_groups", "sets"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        """The logarithms of the classes' shares, as if each had half a row more."""
        counts = np.bincount(self.tree_targets(y), weight / weight.mean(), len(grid)) + 0.5
        return np.asarray(np.log(counts / counts.sum()))

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """1 for each wrong answer."""
        return np.asarray(y != answers, np.float64)

    def losses_at(self, curves: Curves, y: Array, levels: Array) -> Array:
        return self.answer_losses(y[:, None], self._decisions(curves, levels), levels)

    def criterion(self, curves: Curves, y: Array) -> Array:
        """The log loss, in which a class that the model does not know has one chance in 10⁶."""
        logs = self.log_probabilities(curves)[np.arange(len(y)), self.tree_targets(y)]
        return np.where(y == NEW_CLASS, np.log(1e6), -logs)

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        classes = np.arange(len(self.labels))
        true, answered = y[:, None] == classes, curves.values.argmax(axis=1)[:, None] == classes
        return {
            "true": true,
            "new": y == NEW_CLASS,
            "answered": answered,
            "right": true & answered,
            "log_loss": self.criterion(curves, y),
            "brier": ((self._chances(curves) - true) ** 2).sum(axis=1),
        }

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """A class's recall or precision is None if no row has it, or gets it."""

        def right_among(shares: Array) -> list[float | None]:
            each = zip(means["right"].tolist(), shares.tolist(), strict=True)
            return [right / share if share else None for right, share in each]

        return {
            "accuracy": means["right"].sum(),
            "log_loss": means["log_loss"],
            "brier": means["brier"],
            "new_class_share": means["new"],
            "by_class": {
                "class": list(self.spellings),
                "share": means["true"].tolist(),
                "recall": right_among(means["true"]),
                "precision": right_among(means["answered"]),
            },
        }

    def _chances(self, curves: Curves) -> Array:
        return np.asarray(np.exp(self.log_probabilities(curves)))

    def _chance_of(self, number: int, model: "Model", X: Array) -> Array:
        return self._chances(model.curves(X))[:, number]

    def _decisions(self, curves: Curves, levels: Array) -> Array:
        return np.asarray(curves.values.argmax(axis=1)[:, None].repeat(levels.shape[-1], axis=1))
