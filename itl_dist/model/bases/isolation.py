"""The isolation kernel, k(x, x') = g(x) exp(-‖u(x) - u(x')‖₁ / bandwidth) g(x').

The middle factor is the chance that random cuts along the axes of the embedding u leave two rows
in one cell. It adds up the columns, so a wide table would hide one odd cell. The typicality
g, between 0 and 1, makes up for that, and gives odd training rows less say.
"""

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.compute.cityblock import cityblock_block
from itl_dist.model.bases.dense import NystromBasis
from itl_dist.model.bases.typicality import Typicality
from itl_dist.model.kernels import Kernel

_FARTHEST = 1e15


@record("cityblock_kernel")
class CityblockKernel(Kernel):
    """exp(-‖x - x'‖₁ / bandwidth)."""

    def __call__(self, points: Array, centers: Array, dtype: str = "float64") -> Array:
        out = np.empty((len(points), len(centers)), dtype)
        rows, columns = (
            np.ascontiguousarray(np.clip(values / self.bandwidth, -_FARTHEST, _FARTHEST), dtype)
            for values in (points, centers.T)
        )
        cityblock_block(rows, columns, out)
        return out


@record("isolation_basis")
class IsolationBasis(NystromBasis):
    """Φ(x) = g(x) k(x, centers), where g is the product of ``typicalities``."""

    typicalities: tuple[Typicality, ...]

    def typicality(self, X: Array) -> Array:
        """g (n,) for encoded rows."""
        factor = np.ones(len(X))
        for typicality in self.typicalities:
            factor *= typicality(X)
        return factor

    def features(self, X: Array, dtype: str) -> Array:
        values = super().features(X, dtype)
        values *= self.typicality(X).astype(dtype)[:, None]
        return values
