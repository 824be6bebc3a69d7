"""A fitted model: h(x)(θ) = Φ(x) W Ψ(θ)ᵀ + b(θ), and all that surrounds it."""

from collections.abc import Iterator
from dataclasses import field
from functools import cached_property
from typing import Annotated, Any, TypeVar, cast

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.products import product
from itl_dist.data.encoder import Encoder
from itl_dist.model.bases.base import Features, SumBasis
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.curves import Adjustment, Curves, GroupMaps, adjust
from itl_dist.model.exposure import Exposure
from itl_dist.model.forecasting.lags import STEP
from itl_dist.model.forecasting.layout import BASE, SCALE
from itl_dist.model.forecasting.state import Forecast
from itl_dist.model.monotone import Monotone
from itl_dist.model.tasks import Task
from itl_dist.model.tasks.regression import RegressionTask

CHUNK_ROWS = 8192
"""Rows whose features are handled at once."""

Table = TypeVar("Table", bound=Any)


def chunks(rows: Table) -> Iterator[Table]:
    """Consecutive slices of `CHUNK_ROWS` rows, of an array, a table or `Rows`."""
    return (rows[start : start + CHUNK_ROWS] for start in range(0, len(rows), CHUNK_ROWS))


@record("anchors")
class Anchors:
    """The levels θ_j at which the loss is integrated, and the bases of h and b in θ.

    The bases act on z if ``warped``, and on θ itself if not. Answers are rearranged on
    ``grid``, which is in z either way.
    """

    levels: Annotated[Array, "anchor"]
    weights: Annotated[Array, "anchor"]
    warped: bool
    basis: LevelBasis
    bias_basis: LevelBasis
    grid: Annotated[Array, "grid"]


@record("penalty")
class Penalty:
    """The objective's settings: λ, κ, λ_nc, and two weights for each part of the kernel.

    ``weights`` scale the parts. ``level_weights`` scale all eigenfunctions of k_Θ but the
    first, and so say how far a part may change the curve's shape as well as its height.
    """

    regularization: float
    smoothing: float
    crossing: float
    weights: tuple[float, ...]
    level_weights: tuple[float, ...]


@record("conformal")
class Conformal:
    """Sorted scores of fresh rows, under a calibration that was fixed before they were seen.

    ``groups`` gives each score's group under the model's `GroupMaps`, if it has those.
    """

    calibration: tuple[Adjustment, ...]
    scores: Annotated[Array, "calibration_row"]
    groups: Annotated[Array | None, "calibration_row"] = None


@record("model")
class Model:
    """Everything that prediction needs, and a description of the fit in ``summary``.

    ``constant`` is the curve of the best model that ignores the inputs, kept for comparison.
    ``background`` holds a few encoded training rows, against which answers are explained.
    A row's curve is h, rearranged, then put through ``calibration``, ``monotone`` and
    ``group_maps`` in that order. With an ``exposure``, that takes the place of the last.
    """

    encoder: Encoder
    task: Task
    basis: SumBasis
    anchors: Anchors
    penalty: Penalty
    coefficients: Annotated[Array, "feature eigenfunction"]
    bias: Annotated[Array, "bias_eigenfunction"]
    constant: Annotated[Array, "grid"]
    calibration: tuple[Adjustment, ...] = ()
    conformal: Conformal | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    monotone: Monotone | None = None
    group_maps: GroupMaps | None = None
    background: Annotated[Array | None, "background_row background_field"] = None
    exposure: Exposure | None = None
    forecast: Forecast | None = None

    @property
    def inputs(self) -> Encoder:
        """The columns of a row to predict. A forecaster's ``encoder`` reads its features."""
        return self.encoder if self.forecast is None else self.forecast.layout.inputs

    def level_terms(self, levels: Array, slope: bool = False) -> tuple[Array, Array]:
        """Ψ (k, r) and b (k,) at the levels, or their derivatives in θ."""
        anchors = self.anchors
        s = self.task.warp(levels) if anchors.warped else levels
        features = anchors.basis(s, slope)
        bias = product(anchors.bias_basis(s, slope), self.bias[:, None])[:, 0]
        if slope and anchors.warped:
            chain = self.task.warp_slope(levels)
            return features * chain[:, None], bias * chain
        return features, bias

    def raw(self, X: Array, levels: Array, slope: bool = False) -> Array:
        """h or ∂h/∂θ (n, k) for encoded rows, at levels (k,) or (n, k)."""
        return self.raw_from(self.basis.features(X), levels, slope)

    def raw_from(self, input_features: Features, levels: Array, slope: bool = False) -> Array:
        """`raw` for rows whose features Φ are already computed."""
        latent = input_features.times(self.coefficients)
        features, bias = self.level_terms(levels.ravel(), slope)
        if levels.ndim == 1:
            return np.asarray(product(latent, features.T) + bias)
        own = np.einsum("ir,ikr->ik", latent, features.reshape(*levels.shape, -1))
        return np.asarray(own + bias.reshape(levels.shape))

    def ordered(self, features: Features) -> Curves:
        """Rearranged curves, before calibration."""
        level_features, bias = self._on_grid
        h = product(features.times(self.coefficients), level_features)
        return self.task.curves(self.anchors.grid, h, bias)

    def unconstrained(self, X: Array, features: Features | None = None) -> Curves:
        """The rearranged and calibrated curves of encoded rows, whose Φ may be passed if known."""
        return adjust(self.ordered(features or self.basis.features(X)), self.calibration)

    def curves(self, X: Array, features: Features | None = None) -> Curves:
        """The curves from which all answers are read, with the arguments of `unconstrained`."""
        if (exposure := self.exposure) is not None:
            of_mean, of_size = self.risks(X)
            means = exposure.means(X, of_mean)
            if self.group_maps is not None and exposure.factors is not None:
                means *= exposure.factors[self.group_maps.groups(X)]
            return exposure.curves(means, exposure.sizes(of_size))
        curves = self._constrained(X, features)
        if self.forecast is not None:
            return self._forecast_curves(self.forecast, curves, X)
        if self.group_maps is None:
            return curves
        curves = self.group_maps(curves, X)
        if self.monotone is None:
            return curves
        return self.monotone.with_tails(curves.grid[1:-1], curves.values[:, 1:-1])

    def risks(self, X: Array) -> tuple[Array, Array]:
        """For a model with an exposure, the measures (n, 2) behind means and behind claims' sizes.

        Sizes ignore the constrained columns, which would else reorder some levels.
        """
        exposure = cast(Exposure, self.exposure)
        X = exposure.at_reference(X)
        risks = exposure.measures(self._constrained(X))
        if self.monotone is None or not exposure.size_slope:
            return risks, risks
        for each in self.monotone.constraints:
            X[:, each.field] = each.sign * each.knots[each.weights.argmax()]
        return risks, exposure.measures(self.unconstrained(X))

    def _forecast_curves(self, forecast: Forecast, curves: Curves, X: Array) -> Curves:
        """The curves of examples, widened for their steps, and put back in the target's units."""
        steps = X[:, self.encoder.positions([STEP])[0]]
        curves = curves.stretched(
            np.interp(steps, 1 + np.arange(forecast.horizon), forecast.stretches)
        )
        if forecast.lags.scaling == "none":
            return curves
        base, scale = X[:, self.encoder.positions([BASE, SCALE])].T[:, :, None]
        scaled = cast(RegressionTask, self.task).scale.decode(curves.values)
        return Curves(curves.grid, base + scale * scaled, plain=True)

    def _constrained(self, X: Array, features: Features | None = None) -> Curves:
        if self.monotone is None:
            return self.unconstrained(X, features)
        return self.monotone.curves(self.unconstrained, X)

    def answer(self, X: Array, levels: Array) -> Array:
        """Predictions (n, k) for encoded rows, at levels (k,) or (n, k)."""
        return self.task.answer(self.curves(X), levels)

    def constant_curves(self, rows: int) -> Curves:
        """The curves of the model that ignores the inputs."""
        return Curves(self.anchors.grid, np.tile(self.constant, (rows, 1)))

    @cached_property
    def _on_grid(self) -> tuple[Array, Array]:
        features, bias = self.level_terms(self.task.unwarp(self.anchors.grid))
        return features.T, bias
