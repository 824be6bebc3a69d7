"""Quantiles of a target of which some rows give only a lower bound."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

from itl_dist._util import weighted
from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notice, Notices
from itl_dist._util.records import Array, record
from itl_dist.data.columns import flags, select
from itl_dist.data.privacy import blurred
from itl_dist.model.curves import Curves
from itl_dist.model.losses import Loss
from itl_dist.model.target_scale import Support, TargetScale
from itl_dist.model.tasks.base import Task
from itl_dist.model.tasks.hazards import ANCHORS, FollowUp, Intervals, cell_ends, hazard_loss
from itl_dist.model.tasks.quantile import QuantileTask

LEAST_CHANCE = 1e-6
_NOTABLE_SHARE = 0.01
_BEYOND = (
    "{count:,} value{s} beyond the longest follow-up, about {longest:.4g}: the data cannot say "
    "what happens there, so such answers are extrapolated"
)
_TAIL = (
    "{share:.0%} of the rows outlast the longest follow-up, about {longest:.4g}: the data cannot "
    "say by how much, so means are extrapolated"
)


@record("censored_task")
class CensoredTask(QuantileTask):
    """h(x)(θ) is the log-odds of ending in an interval of the target, for a row that reaches it.

    y (n, 2) has the target, and 1 where it is censored. Curves are quantiles all the same. The
    likelihood is right if, given the inputs, being censored says nothing about the true value.
    ``marginal`` has the `Intervals.positions` that ignore the inputs, and the likelihood is scored
    on the intervals between ``score_edges``.
    """

    is_form: ClassVar[bool] = True
    fits_residuals: ClassVar[bool] = False
    warm_starts: ClassVar[bool] = False
    fixed_settings: ClassVar[Mapping[str, Any]] = {
        "level_kernel": "smooth",
        "bias_kernel": "identity",
        "anchors": None,
        "crossing_penalty": 0.0,
    }
    kernel_parts: ClassVar[tuple[str, ...]] = (
        "partition",
        "category",
        "laplace",
        "linear",
        "trend",
    )
    part_weights: ClassVar[Mapping[str, float]] = {"partition": 0.25}
    loss_label: ClassVar[str] = "censored pinball loss"
    pictures: ClassVar[tuple[str, ...]] = ("survival",)
    censored_column: str | int | None = None
    intervals: Intervals = Intervals(np.arange(2.0), np.zeros(1, np.intp))
    follow_up: FollowUp = FollowUp(np.zeros(1), np.ones(1), np.inf, 0.0)
    marginal: Annotated[Array | None, "interval"] = None
    score_edges: Annotated[Array | None, "score_edge"] = None

    def __post_init__(self) -> None:
        for option in ("huber", "monotonic_cst", "exposure_column"):
            if getattr(self, option) is not getattr(QuantileTask, option):
                raise InputError(f"censored_column cannot be combined with {option}")

    def labels_of(self, table: pa.Table, name: str) -> Array:
        [column] = self.label_columns
        censored = flags(select(table, column), f"censored_column {column!r}")
        return np.c_[super().labels_of(table, name), censored]

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """One for each interval. They are also the grid of the quantiles."""
        return ndtr(np.linspace(-3.6, 3.6, ANCHORS)), np.full(ANCHORS, 1 / ANCHORS)

    def variants(self, y: Array, weight: Array) -> Sequence[Self]:
        values, ended = y[:, 0], y[:, 1] == 0
        if not ended.any():
            raise InputError(
                f"every row is censored, so none shows a true value: {self.censored_column!r} "
                "must be true only where the value is still open"
            )
        scale = self._scale(values, ended, weight)
        intervals = Intervals.of(scale, values, ended, weight)
        task = replace(self, scale=scale, intervals=intervals)
        ends = weighted.quantile(values[ended], weight[ended], np.arange(1, 20) / 20)
        return [
            replace(
                task,
                follow_up=FollowUp.of(values, ended, weight),
                marginal=intervals.positions(task._marginal_logits(y, weight))[0],
                score_edges=np.unique(blurred(ends, np.sort(values))),
            )
        ]

    def _scale(self, values: Array, ended: Array, weight: Array) -> TargetScale:
        """Logarithmic for durations. A mass of censored rows, as at a study's end, is no cap."""
        scale, low, span = TargetScale.linear(values, weight), values.min(), np.ptp(values)
        if span == 0:
            scale = TargetScale(np.arange(2.0), low + np.arange(2.0) * (abs(low) or 1))
        elif self.target_transform not in ("none", "linear") and low >= 0:
            width = weighted.quantile(values[values > low], weight[values > low], 0.05) - low
            reach = np.r_[values, low + 20 * span], np.r_[weight, 0]
            scale = TargetScale.asinh(*reach, low - width, width)
        if self.target_transform != "none":
            some = values[ended], weight[ended]
            scale = replace(scale.with_atoms(*some, Support.of(*some)), high=TargetScale.high)
        return scale.bounded(values, self.bounds)

    def encode(self, y: Array) -> tuple[Array, Array]:
        """The intervals that each row has lived through, and 1 if it ended in the last."""
        ended = y[:, 1] == 0
        return self.intervals.lived(self.scale.encode(y[:, 0])[0], ended), ended.astype(float)

    def point_target(self, y: Array) -> Array:
        """The normal score of the true value, or if that is censored, its expectation."""
        assert self.marginal is not None
        u, edges = self.scale.encode(y[:, 0])[0], self.intervals.edges
        z = ndtri(np.interp(u, edges, np.r_[0, ndtr(self.marginal)]).clip(1e-4, 1 - 1e-4))
        return np.where(y[:, 1] == 0, z, np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / ndtr(-z))

    @property
    def bends_target(self) -> bool:
        return False

    @property
    def loss(self) -> Loss:
        return hazard_loss

    def loss_levels(self, levels: Array) -> Array:
        return self.intervals.numbers

    def default_smoothing(self, residual_scale: float) -> float:
        """The loss is smooth, so this only sets the step by which its curvature is measured."""
        return 0.25

    @property
    def tunes_smoothing(self) -> bool:
        return False

    def curves(self, grid: Array, h: Array, bias: Array) -> Curves:
        return Curves(grid, self.intervals.quantiles((h + bias)[:, self.intervals.anchors], grid))

    def raw(self, h: Array) -> tuple[Array, Array]:
        """Log-odds have no unit."""
        return h, np.ones_like(h)

    def answer_notices(self, amounts: Array | None) -> Notices:
        longest, share = self.follow_up.longest, self.follow_up.unfinished
        if amounts is not None:
            count = int(np.count_nonzero(amounts > longest))
            return Notices([Notice.of("beyond_follow_up", _BEYOND, count=count, longest=longest)])
        if share < _NOTABLE_SHARE:
            return NO_NOTICES
        return Notices([Notice.of("unfinished_tail", _TAIL, share=share, longest=longest)])

    @property
    def description(self) -> str:
        return "the target is censored"

    @property
    def calibration(self) -> str:
        return "censored"

    @property
    def output_stages(self) -> tuple[str, ...]:
        return "levels", "groups"

    def constant(self, grid: Array, y: Array, weight: Array) -> Array:
        return self.intervals.quantiles(self._marginal_logits(y, weight), grid)[0]

    def _marginal_logits(self, y: Array, weight: Array) -> Array:
        return self.intervals.logits(*self.encode(y), weight)[None]

    def scored_like(self, other: Task) -> Task:
        if not isinstance(other, CensoredTask):
            return self
        return replace(self, follow_up=other.follow_up, score_edges=other.score_edges)

    def known_range(self, curves: Curves, y: Array) -> tuple[Array, Array]:
        """The positions z (n,) between which the likelihood takes each true value to lie."""
        assert self.score_edges is not None
        edges, censored = cell_ends(self.scale, self.score_edges), y[:, 1] > 0
        u, k = self.scale.encode(y[:, 0])[0], np.searchsorted(self.score_edges, y[:, 0])
        low = curves.position(np.where(censored, u, edges[np.maximum(k - 1, 0)]))
        high = curves.position(edges[np.minimum(k, len(edges) - 1)])
        low[~censored & (k == 0)], high[censored | (k == len(edges))] = -np.inf, np.inf
        return low.clip(-9, 9), high.clip(-9, 9)

    def criterion(self, curves: Curves, y: Array) -> Array:
        """The log loss of what is known of each true value."""
        low, high = self.known_range(curves, y)
        return np.asarray(-np.log(ndtr(high) - ndtr(low) + LEAST_CHANCE))

    def answer_losses(self, y: Array, answers: Array, levels: Array) -> Array:
        """The pinball loss, with the answer and the true value both cut off at the censoring.

        Where the row ended first, that is unknown, and the loss is its mean under `FollowUp`.
        True quantiles minimise this, and with no censoring it is the usual loss.
        """
        values, ended = y[..., 0], 1 - y[..., 1]
        too_high = ended * self.follow_up.time_followed(values, answers)
        return np.asarray(levels * np.maximum(values - answers, 0) + (1 - levels) * too_high)

    def shares_below(self, y: Array, answers: Array, levels: Array) -> tuple[Array, Array]:
        """A row that is censored below an answer counts by the chance that the answers give it."""
        values, censored = y[..., 0], y[..., 1] > 0
        z, passed = ndtri(levels), (answers < values).sum(axis=1, keepdims=True)
        if len(levels) > 1:
            k = np.clip(passed, 1, len(levels) - 1)
            low, high = (np.take_along_axis(answers, k + side, axis=1) for side in (-1, 0))
            part = np.divide(values - low, high - low, out=np.zeros_like(low), where=high > low)
            reached = ndtr(z[k - 1] + part * (z[k] - z[k - 1]))
        else:
            reached = np.full_like(values, levels[0] / 2)
        chance = (
            np.maximum(levels - reached, 0) / np.maximum(1 - reached, 1e-9) * (values <= answers)
        )
        below, at_most = super().shares_below(values, answers, levels)
        return np.where(censored, chance, below), np.where(censored, chance, at_most)

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        return super().statistics(curves, y) | {
            "censored": y[:, 1],
            "log_loss": self.criterion(curves, y),
        }

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """h is no quantile, so it has no crossings to count."""
        scores = super().scores(means)
        del scores["raw_crossing_share"]
        return scores | {"log_loss": means["log_loss"], "censored_share": means["censored"]}
