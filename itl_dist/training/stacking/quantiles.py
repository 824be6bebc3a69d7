"""How the point models of one target become curves of quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from itl_dist._util.records import Array
from itl_dist.model.bases.forest import ForestSpread
from itl_dist.training.stacking.point_models import PointModel
from itl_dist.training.stacking.stack import Stacking, Term


@dataclass(frozen=True)
class QuantileStacking(Stacking):
    """The point models of one ``output`` set a curve's height, and the trees' spread its slope."""

    output: int

    def terms(self, model: PointModel, grid: Array) -> list[Term]:
        forest, flat = ForestSpread(model.forest, self.output), np.ones(len(grid))
        return [
            Term(forest, np.outer([1, 0], flat)),
            Term(forest, np.outer([0, 1], grid)),
            Term(model.smooth, np.outer(model.coefficients[:, self.output], flat)),
        ]

    def curves(self, points: Array, grid: Array) -> list[Array]:
        flat = np.ones(len(grid))
        return list(map(np.outer, points[..., self.output], (flat, grid, flat)))

    def constants(self, grid: Array) -> Array:
        return np.array([np.ones(len(grid)), grid])

    def loss(self, h: Array, target: Array, width: Array, grid: Array) -> tuple[Array, Array]:
        """The pinball loss over all levels, averaged over each target's cell."""
        residuals, levels = h - target[:, None], ndtr(grid)
        reach, weights = np.maximum(width, 1e-4)[:, None], np.exp(-(grid**2) / 2)
        signs = np.clip(residuals / reach, -1, 1)
        sizes = signs * (residuals - reach * signs / 2) + reach / 2
        return (sizes / 2 + (0.5 - levels) * residuals) @ weights, (
            signs / 2 + 0.5 - levels
        ) * weights
