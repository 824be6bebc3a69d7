"""The output steps that a forecaster adds to its model of quantiles."""

from dataclasses import replace
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.extents import Extent, Extents
from itl_dist.forecasting.features.base import BASE, SCALE, STEP
from itl_dist.forecasting.features.scaling import from_roots
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import CurveStep, Pipeline, Promise, Step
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


@record("shrinkage")
class Shrinkage(CurveStep):
    """Move each curve by a ``share`` of the way to one ``constant`` curve, on its own ``grid``."""

    stage = "forecast"
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER
    tilts_tails = False

    share: float
    grid: Annotated[Array, "grid"]
    constant: Annotated[Array, "grid"]

    def __call__(self, curves: Curves) -> Curves:
        constant = Curves(self.grid, self.constant[None]).at(curves.grid)
        return Curves(curves.grid, curves.values + self.share * (constant - curves.values))


@record("series_units")
class SeriesUnits(Step):
    """Turn curves of (y - base) / scale into curves of y. ``fields`` hold the base and the scale.

    If those are ``appended``, the earlier steps never see them, and no constrained column moves
    them. ``fitted_scale`` decodes the earlier curves, and ``scale`` rounds and bounds the new ones.
    """

    stage = "forecast"
    keeps = Promise.LEVEL_ORDER | Promise.COVERAGE | Promise.INPUT_ORDER
    tilts_tails = False

    fields: tuple[int, ...]
    fitted_scale: TargetScale
    scale: TargetScale
    appended: bool = False
    roots: bool = False
    """Whether the base and the scale are those of the roots of counts."""

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        base, scale = X[:, self.fields].T[:, :, None]
        curves = earlier(np.ascontiguousarray(X[:, :-2]) if self.appended else X)
        decode = self.fitted_scale.unrounded if self.appended else self.fitted_scale.decode
        values = base + scale * decode(curves.values)
        return Curves(curves.grid, from_roots(values) if self.roots else values, self.scale)


def in_series_units(model: Model, scale: TargetScale, roots: bool) -> Model:
    """The model of scaled targets as one of the targets, with the base and scale as last inputs."""
    encoder, extents, count = model.encoder, model.encoder.extents, len(model.encoder.fields)
    if extents is not None:
        more = Extents.of([Extent()] * 2, np.zeros(2, bool), extents.replaces)
        names = "ranges", "limits", "medians", "complete"
        joined = {it: np.concatenate([getattr(extents, it), getattr(more, it)]) for it in names}
        extents = Extents(**joined, replaces=extents.replaces)
    wider = Encoder((*encoder.columns, Column(BASE, "number"), Column(SCALE, "number")), extents)
    units = SeriesUnits((count, count + 1), model.task.scale, scale, appended=True, roots=roots)
    return replace(model, encoder=wider).with_steps(units)
