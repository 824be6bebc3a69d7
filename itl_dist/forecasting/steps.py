"""The output steps that a forecaster adds to its model of quantiles."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.encoder import Encoder
from itl_dist.forecasting.features.base import BASE, SCALE, STEP
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import Pipeline, Promise, Step
from itl_dist.model.target_scale import TargetScale


@record("widening")
class Widening(Step):
    """Stretch each curve about its middle, by the factor for the periods ahead in ``field``."""

    stage = "forecast"
    keeps = Promise.LEVEL_ORDER | Promise.COVERAGE

    field: int
    factors: Annotated[Array, "step"]

    @classmethod
    def of(cls, features: Encoder, factors: Array) -> "Widening":
        """The step for a model of these features."""
        return cls(int(features.positions([STEP])[0]), factors)

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        ahead = 1 + np.arange(len(self.factors))
        return earlier(X).stretched(np.interp(X[:, self.field], ahead, self.factors))


@record("series_units")
class SeriesUnits(Step):
    """Turn curves of (y - base) / scale into curves of y. ``fields`` hold the base and the scale.

    If they are ``compressed``, they hold asinh(base) and log(scale). ``fitted_scale`` decodes the
    earlier curves, and ``scale`` only rounds and bounds the new ones. No constrained column moves
    the base or the scale.
    """

    stage = "forecast"
    keeps = Promise.LEVEL_ORDER | Promise.COVERAGE | Promise.INPUT_ORDER
    tilts_tails = False

    fields: tuple[int, ...]
    fitted_scale: TargetScale
    scale: TargetScale
    compressed: bool = False

    @classmethod
    def of(
        cls, features: Encoder, fitted_scale: TargetScale, scale: TargetScale, compressed: bool
    ) -> "SeriesUnits":
        """The step for a model of these features."""
        return cls(
            tuple(features.positions([BASE, SCALE]).tolist()), fitted_scale, scale, compressed
        )

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        curves, (base, scale) = earlier(X), X[:, self.fields].T[:, :, None]
        if not self.compressed:
            return Curves(
                curves.grid, base + scale * self.fitted_scale.decode(curves.values), self.scale
            )
        values = np.sinh(base) + np.exp(scale) * self.fitted_scale.unrounded(curves.values)
        return Curves(curves.grid, values, self.scale)
