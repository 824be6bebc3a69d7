"""Level features Ψ(θ): the leading eigenfunctions of a level kernel under the anchors."""

from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.lanes import padded
from itl_dist.compute.products import product
from itl_dist.model.kernels import LevelKernel


@record("level_basis")
class LevelBasis:
    """Functions of unit RKHS norm, in decreasing order of their mean square at the anchors.

    They span k(·, s_j) for the anchors' coordinates s_j and, when ``projection`` has twice
    as many rows, the derivatives ∂k(·, s_j)/∂s_j that a crossing penalty calls for. Columns
    of zeros pad the count to a multiple of the lane width.
    """

    kernel: LevelKernel
    coordinates: Annotated[Array, "anchor"]
    projection: Annotated[Array, "section eigenfunction"]

    @classmethod
    def learn(
        cls, kernel: LevelKernel, s: Array, weights: Array, rank: int | None, slopes: bool
    ) -> "LevelBasis":
        """Keep ``rank`` functions, or with None all that the representer theorem needs."""
        orders = (False, True) if slopes else (False,)
        gram = np.block([[kernel(s, s, ds, dt) for dt in orders] for ds in orders])
        values, vectors = np.linalg.eigh(gram)
        kept = values > 1e-11 * values[-1]
        root = vectors[:, kept] / np.sqrt(values[kept])
        at_anchors = gram[: len(s)] @ root
        rotation = np.linalg.eigh(at_anchors.T @ (weights[:, None] * at_anchors))[1]
        leading = (root @ rotation)[:, ::-1][:, :rank]
        count = leading.shape[1]
        return cls(kernel, s, np.pad(leading, [(0, 0), (0, padded(max(count, 1)) - count)]))

    @property
    def rank(self) -> int:
        """The number of features, padding included."""
        return int(self.projection.shape[1])

    def __call__(self, s: Array, slope: bool = False) -> Array:
        """Ψ (len(s), rank) at the coordinates ``s``, or its derivative there."""
        orders = (False, True)[: len(self.projection) // len(self.coordinates)]
        sections = np.hstack([self.kernel(s, self.coordinates, slope, dt) for dt in orders])
        return product(sections, self.projection)
