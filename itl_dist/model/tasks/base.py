"""What a task family must say, and the answers that most families share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import numbers, select
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss
from itl_dist.model.target_scale import Bounds, TargetScale
from itl_dist.model.tasks.columns import Signs

if TYPE_CHECKING:
    from itl_dist.model.fitted import Model

Answer = Callable[["Model", Array], Any]
"""What a model says of each of some encoded rows."""


class Task(ABC):
    """A family of learning problems, one for each level θ.

    A subclass is a record. Its fields hold the user's options and whatever it learns about
    the target. It warps levels to a scale z on which h is nearly straight and should rise.
    """

    name: ClassVar[str]
    is_form: ClassVar[bool] = False
    """Whether it is a form of the family of this name, which that family's `of` or `bind` gives."""
    prefix: ClassVar[str]
    """Starts the name of an output column, as in ``q0.5``."""
    default_level: float
    options: ClassVar[tuple[str, ...]] = ()
    """The fields that the user sets, as arguments of the estimator and keys of a config."""
    supervised: ClassVar[bool] = True
    numeric_target: ClassVar[bool] = False
    """Whether targets and answers are amounts, and not labels."""
    ordered_levels: ClassVar[bool] = True
    """Whether a row's curve rises with the level."""
    default_answer: ClassVar[str | None] = None
    """Which of `answers` is explained unless the user says. If none, that at the usual level."""
    written_answers: ClassVar[tuple[str, ...]] = ()
    """Which of `answers` a nightly run writes beside those at the levels."""
    tree_objective: ClassVar[str] = "regression"
    """LightGBM's loss for growing partitions, on `tree_targets`."""
    fits_residuals: ClassVar[bool] = True
    """Whether the loss sees only y - h, so that a known part of h can be taken from the target."""
    trainer: ClassVar[str] = "sampled"
    """The name of the function that fits it, in `itl_dist.training.fit.TRAINERS`."""
    kernel_fit: ClassVar[str] = "loop"
    """For the usual trainer, the name of what follows the sample, in that module's KERNEL_FITS."""
    fixed_settings: ClassVar[Mapping[str, Any]] = {}
    """The settings that the loss dictates."""
    warm_starts: ClassVar[bool] = True
    """Whether solving a model's features again on other rows gives a sound model."""
    kernel_parts: ClassVar[tuple[str, ...]] = (
        "partition",
        "spread",
        "category",
        "laplace",
        "linear",
        "trend",
    )
    """The parts of the default kernel. A fit leaves out those that do not suit its data."""
    part_weights: ClassVar[Mapping[str, float]] = {}
    """The weights that tuning starts from, for the parts whose own do not suit the family."""
    calibration_carries_over: ClassVar[bool] = True
    """Whether a calibration still holds once the model is solved again with more rows."""
    bias_slope: ClassVar[float] = 0.0
    """The objective includes this multiple of Σ_j w_j b(θ_j)."""
    scale: TargetScale = TargetScale.identity(0.0)
    """The map from curves to a numeric target."""
    bounds: Bounds | None = None
    """The user's limits on a numeric target."""
    monotonic_cst: Signs | None = None
    """Which columns the curves must rise or fall with. Some families make it an option."""
    exposure_column: str | int | None = None
    """The input that says how long each row was at risk. An option of quantiles."""
    censored_column: str | int | None = None
    """The column that marks rows whose true value is at least the target. Another such option."""

    @classmethod
    def of(cls, **options: Any) -> "Task":
        """The form of the family that these `options` ask for."""
        return cls(**options)

    @property
    def constrained(self) -> bool:
        """Whether ``monotonic_cst`` gives any column a sign."""
        signs = self.monotonic_cst or []
        return any(signs.values() if isinstance(signs, dict) else signs)

    # How reports name and draw things.

    level_label: ClassVar[str] = "level"
    loss_label: ClassVar[str] = "loss"
    """What `losses_at` measures."""
    coverage_label: ClassVar[str] = "share of targets at or below the answer"
    fans_out: ClassVar[bool] = False
    """Whether answers are target values that rise with the level."""
    pictures: ClassVar[tuple[str, ...]] = ()
    """The family's own pictures in a report, from `itl_dist.reports.families.PICTURES`."""

    # Levels.

    @property
    @abstractmethod
    def level_range(self) -> tuple[float, float]:
        """The interval that the quadrature rules cover."""

    @property
    @abstractmethod
    def score_levels(self) -> Array:
        """The levels at which the model is scored."""

    @abstractmethod
    def warp(self, levels: Array) -> Array:
        """z(θ), finite and increasing over the valid levels."""

    @abstractmethod
    def unwarp(self, z: Array) -> Array:
        """θ(z)."""

    @abstractmethod
    def warp_slope(self, levels: Array) -> Array:
        """dz/dθ."""

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """Increasing levels and their weights, for the training loop on this many rows."""
        raise NotImplementedError

    def allows(self, levels: Array) -> tuple[Array, str]:
        """Which levels are valid, and the rule in words."""
        low, high = self.level_range
        return (low < levels) & (levels < high), f"strictly between {low:g} and {high:g}"

    def check_levels(self, levels: ArrayLike) -> Array:
        """The levels as floats, if all are valid."""
        try:
            checked = np.asarray(levels, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"levels must be numbers, not {levels!r}") from None
        valid, rule = self.allows(checked)
        if not valid.all():
            raise InputError(f"level {checked[~valid][0]:g} is out of range: it must be {rule}")
        return checked

    def thin_levels(self, levels: Array, rows: float) -> Array:
        """Which levels have too few of ``rows`` training rows behind them to be trusted."""
        return np.zeros(levels.shape, bool)

    # Targets.

    def present(self, target: pa.ChunkedArray, name: str) -> Array:
        """Which rows have a target. Refuses one that the family cannot use."""
        return ~np.isnan(self.read(target, name))

    def bind(self, target: pa.ChunkedArray, name: str) -> "Task":
        """The task that has learned whatever `read` needs, such as the class labels."""
        return self

    def read(self, target: pa.ChunkedArray, name: str) -> Array:
        """The target y as floats, NaN where it is missing."""
        return numbers(target, f"the target {name!r}")

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The columns that qualify the target. They are no inputs, and predicting needs none."""
        return () if self.censored_column is None else (str(self.censored_column),)

    def labels_of(self, table: pa.Table, name: str) -> Array:
        """y for the other methods: `read`'s values (n,), with any `label_columns` beside them."""
        return self.read(select(table, name), name)

    def variants(self, y: Array, weight: Array) -> Sequence[Self]:
        """The task fitted to a sample of targets, in each way worth trying, plainest first."""
        return [self]

    def encode(self, y: Array) -> tuple[Array, Array]:
        """The target and the half-width of its cell, as the loss sees them."""
        return y, np.zeros_like(y)

    def point_target(self, y: Array) -> Array:
        """A number (n,) for quick point models to regress on, when they choose features."""
        return self.encode(y)[0]

    def tree_targets(self, y: Array) -> Array:
        """The classes (n,), numbered from 0, for a `tree_objective` other than regression."""
        return y

    @property
    def tree_outputs(self) -> int:
        """How many trees one step of boosting grows."""
        return 1

    @property
    def bends_target(self) -> bool:
        """Whether `encode` compresses the target's tails."""
        return False

    def out_of_reach(self, y: Array) -> Array:
        """Which targets no answer can equal, given what `variants` learned from earlier ones."""
        return np.zeros(len(y), bool)

    def choices(self) -> dict[str, Any]:
        """What `variants` settled, under the names of the options that would fix it."""
        return {}

    # The objective.

    @property
    def loss(self) -> Loss:
        """v(θ, h, y), for the training loop."""
        raise NotImplementedError

    @property
    def crossing_loss(self) -> Loss | None:
        """The penalty on the slope of h, if the family has one."""
        return None

    def loss_levels(self, levels: Array) -> Array:
        """Levels as the loss sees them."""
        return levels

    def default_smoothing(self, residual_scale: float) -> float:
        """κ, given the typical size of a residual on the scale of `encode`."""
        return 0.25 * residual_scale

    @property
    def tunes_smoothing(self) -> bool:
        """Whether κ only eases the solver's work, so that held-out rows may choose it."""
        return True

    def ridges(self, regularization: float, spectrum: Array) -> tuple[Array, float]:
        """The weight of half the squared norm of each level feature's coefficients, and of b.

        ``spectrum`` holds the level features' mean squares under the anchors' weights.
        """
        return np.full(len(spectrum), regularization), 1e-5

    # Answers.

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        """The curves from which answers are read, for ΦWΨᵀ (n, G) and b (G,) on the grid."""
        return Curves(grid, h + bias).rearranged()

    def raw(self, h: Array) -> tuple[Array, Array]:
        """h in the user's units, and the derivative of that map."""
        return h, np.ones_like(h)

    @abstractmethod
    def answer(self, curves: Curves, levels: Array) -> Array:
        """Predictions (n, k) from increasing curves, at levels (k,) or (n, k)."""

    def answer_notices(self, amounts: Array | None) -> Notices:
        """Where the data cannot say: of these target values, or with None of whole tails."""
        return NO_NOTICES

    @property
    def answers(self) -> Mapping[str, Answer]:
        """By name, what a model can say besides its answers at levels.

        The package knows "distribution", "mean", "probability", "log_probabilities" and "score".
        """
        return {}

    def answer_as_number(self, curves: Curves, levels: Array) -> Array:
        """`answer` as floats, which can be averaged and explained."""
        return self.answer(curves, levels).astype(np.float64)

    def scale_of(self, curves: Curves) -> TargetScale:
        """The map from these curves' values to a numeric target."""
        return curves.scale or self.scale

    @property
    def description(self) -> str:
        """What a model of this task is, for errors about what it cannot do."""
        return f"the model's task is {self.name}"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        """The curve on ``grid`` of the best model that ignores the inputs."""
        return np.zeros(len(grid))

    # Output steps.

    @property
    def calibration(self) -> str | None:
        """The name of the `Calibrator` that makes the levels agree with held-out rows."""
        return None

    @property
    def output_stages(self) -> tuple[str, ...]:
        """The stages of calibration that fit a model's output steps, in order."""
        return "constraints", "levels", "groups"

    # Scores.

    def scored_like(self, other: "Task") -> "Task":
        """The task with whatever ``other`` has learned for scoring, so that their losses agree."""
        return self

    @abstractmethod
    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The loss (n, k), in the user's units, of answers (n, k) at levels (k,) for y (n, 1).

        A class label counts as `read` gives it.
        """

    def shares_below(self, y: Array, answers: Array, levels: Array) -> tuple[Array, Array]:
        """How far each target (n, 1) counts as below its answers (n, k), and as at most them."""
        return y < answers, y <= answers

    def losses_at(self, curves: Curves, y: Array, levels: Array) -> Array:
        """`answer_losses` for the answers of some curves, whose targets are y (n,)."""
        return self.answer_losses(y[:, None], self.answer(curves, levels), levels)

    def level_losses(self, curves: Curves, y: Array) -> Array:
        """The loss (n, k) at `score_levels`."""
        return self.losses_at(curves, y, self.score_levels)

    def criterion(self, curves: Curves, y: Array) -> Array:
        """The loss (n,) by which settings and models are compared."""
        return np.asarray(self.level_losses(curves, y).mean(axis=1))

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        """Further values for each row, whose weighted means `scores` needs."""
        return {}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """The family's scores, from the means of `statistics` and of ``loss_by_level``.

        A family whose levels promise a share of the rows reports ``coverage`` (the share at
        each of `score_levels`) and ``coverage_error`` (its largest miss).
        """
        return {}
