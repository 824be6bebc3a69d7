"""What the families share whose levels lie in (0, 1) and whose answers are target values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy.special import ndtr, ndtri

from itl_dist._util.records import Array
from itl_dist.model.curves import Curves
from itl_dist.model.target_scale import Bounds, TargetScale, check_bounds
from itl_dist.model.tasks.base import Task

FEW_ROWS = 5
"""A level is thin when fewer training rows than this are expected beyond it."""


@dataclass(frozen=True, eq=False)
class RegressionTask(Task):
    """Levels are warped to normal quantiles, and targets by a `TargetScale`."""

    default_level = 0.5
    options: ClassVar[tuple[str, ...]] = ("bounds",)
    numeric_target: ClassVar[bool] = True
    fans_out: ClassVar[bool] = True
    bounds: Bounds | None = None
    scale: TargetScale = Task.scale

    @property
    def level_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def score_levels(self) -> Array:
        return np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])

    def warp(self, levels: Array) -> Array:
        return np.asarray(ndtri(levels))

    def unwarp(self, z: Array) -> Array:
        return np.asarray(ndtr(z))

    def warp_slope(self, levels: Array) -> Array:
        return np.asarray(np.sqrt(2 * np.pi) * np.exp(ndtri(levels) ** 2 / 2))

    def default_anchors(self, count: int, rows: float) -> tuple[Array, Array]:
        """Even in z as far as the rows reach, with more weight in the tails than θ has."""
        reach = np.clip(-ndtri(FEW_ROWS / (rows + 4 * FEW_ROWS)), 1.3, 4.0)
        z = np.linspace(-reach, reach, count) if count > 1 else np.zeros(1)
        weights = np.exp(-(z**2) / 4)
        return ndtr(z), weights / weights.sum()

    def thin_levels(self, levels: Array, rows: float) -> Array:
        tail = np.minimum(levels, 1 - levels)
        return np.asarray((tail * rows < FEW_ROWS) & (tail < 0.25))

    def read(self, target: pa.ChunkedArray, name: str) -> Array:
        return check_bounds(super().read(target, name), self.bounds, name)

    def encode(self, y: Array) -> tuple[Array, Array]:
        return self.scale.encode(y)

    def out_of_reach(self, y: Array) -> Array:
        """Those beyond the scale's bounds, or off its lattice."""
        return np.asarray(np.abs(self.scale.decode(self.encode(y)[0]) - y) > 1e-3 * y.std())

    def raw(self, h: Array) -> tuple[Array, Array]:
        return self.scale.unrounded(h), self.scale.slope(h)

    def answer(self, curves: Curves, levels: Array) -> Array:
        return self.scale_of(curves).decode(curves.at(self.warp(levels)))

    @property
    def output_stages(self) -> tuple[str, ...]:
        return "constraints", "shift"

    def statistics(self, curves: Curves, y: Array) -> dict[str, Array]:
        answers = self.answer(curves, self.score_levels)
        return {"crossed": np.asarray((np.diff(answers) < 0).any(axis=1))}

    def scores(self, means: Mapping[str, Array]) -> dict[str, Any]:
        """The shares of rows whose answers cross, after and before rearrangement."""
        return {"crossing_share": means["crossed"], "raw_crossing_share": means["raw_crossed"]}
