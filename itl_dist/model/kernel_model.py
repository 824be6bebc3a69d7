"""The kernel model h(x)(θ) = Φ(x) W Ψ(θ)ᵀ + b(θ), which is all that training solves for."""

from functools import cached_property
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.products import aligned, gather, multiply, product
from itl_dist.model.bases.base import Features, SumBasis
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.bases.order import Ordered
from itl_dist.model.curves import Curves
from itl_dist.model.tasks import Task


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


@record("kernel_model")
class KernelModel:
    """Φ is the ``basis``, W the ``coefficients``, and Ψ and b belong to the ``anchors``.

    ``constant`` is the curve of the best model that ignores the inputs, kept for comparison.
    """

    task: Task
    basis: SumBasis
    anchors: Anchors
    penalty: Penalty
    coefficients: Annotated[Array, "feature eigenfunction"]
    bias: Annotated[Array, "bias_eigenfunction"]
    constant: Annotated[Array, "grid"]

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
        by_row = np.einsum("ir,ikr->ik", latent, features.reshape(*levels.shape, -1))
        return np.asarray(by_row + bias.reshape(levels.shape))

    def curves(self, X: Array) -> Curves:
        """The rearranged curves of encoded rows, before any output step."""
        return self.curves_from(self.basis.features(X))

    def curves_from(self, features: Features) -> Curves:
        """`curves` for rows whose features Φ are already computed."""
        level_features, bias = self._on_grid
        if self.constrained:
            h = self._ordered_product(features)
        else:
            h = product(features.times(self.coefficients), level_features)
        return self.task.curves(self.anchors.grid, h, bias)

    def constant_curves(self, rows: int) -> Curves:
        """The curves of the model that ignores the inputs."""
        return Curves(self.anchors.grid, np.tile(self.constant, (rows, 1)))

    @cached_property
    def constrained(self) -> bool:
        """Whether some parts keep order in some fields."""
        return any(isinstance(part, Ordered) and part.constrained for part in self.basis.parts)

    def _ordered_product(self, features: Features) -> Array:
        """ΦWΨᵀ on the grid, summed so that rounding cannot undo the order of the leaves.

        Leaves are summed in float64, whose errors are far below their least rise. Dense terms may
        be of any size, so they come last: adding one number to two others keeps their order.
        """
        level_features, table = self._on_grid[0], self._leaf_table
        shape = len(features.dense), table.shape[1]
        gather(features.leaves, features.offsets, table, latent := np.zeros(shape))
        h = product(latent, level_features)
        if features.dense.shape[1]:
            latent = np.zeros(shape, self.coefficients.dtype)
            multiply(features.dense, self.coefficients[len(table) :], latent)
            h += product(latent, level_features)
        return h

    @cached_property
    def _leaf_table(self) -> Array:
        leaves = sum(part.size for part in self.basis.parts if part.sparse)
        table = aligned((leaves, self.coefficients.shape[1]), np.dtype(np.float64))
        table[:] = self.coefficients[:leaves]
        return table

    @cached_property
    def _on_grid(self) -> tuple[Array, Array]:
        features, bias = self.level_terms(self.task.unwarp(self.anchors.grid))
        return features.T, bias
