"""Dense input bases: kernel values at centres, random Fourier features, and linear terms."""

from typing import Annotated, ClassVar

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array, record
from itl_dist.compute.products import product
from itl_dist.model.bases.base import DenseWhitening
from itl_dist.model.bases.embedding import Embedding
from itl_dist.model.kernels import Kernel

# A kernel's spectrum is a Student distribution with these degrees of freedom.
_FREEDOM = {"gaussian": np.inf, "laplace": 1.0, "matern": 3.0}


@record("nystrom_basis")
class NystromBasis:
    """Φ(x) = k(x, centers). With every training row as a centre, this basis is exact."""

    sparse: ClassVar[bool] = False
    embedding: Embedding
    kernel: Kernel
    centers: Annotated[Array, "center coordinate"]

    @property
    def size(self) -> int:
        return len(self.centers)

    def features(self, X: Array, dtype: str) -> Array:
        return self.kernel(self.embedding(X), self.centers, dtype)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        """The norm is tr(Wᵀ K W), without the directions of K that rounding would swamp."""
        values, vectors = np.linalg.eigh(self.kernel(self.centers, self.centers))
        kept = values > values[-1] * (1e-7 if dtype == "float32" else 1e-12)
        root = vectors[:, kept] / np.sqrt(values[kept])
        return DenseWhitening.of(self.features(X, dtype), root)


@record("fourier_basis")
class FourierBasis:
    """Φ(x) = √(2 / M) cos(x · frequencies + phases), whose products average to a kernel."""

    sparse: ClassVar[bool] = False
    embedding: Embedding
    frequencies: Annotated[Array, "coordinate wave"]
    phases: Annotated[Array, "wave"]

    @classmethod
    def draw(
        cls, embedding: Embedding, kernel: Kernel, shape: tuple[int, int], rng: np.random.Generator
    ) -> "FourierBasis":
        """Draw frequencies, shaped (coordinates, waves), from the kernel's spectrum."""
        if kernel.name not in _FREEDOM:
            raise InputError(f"basis='fourier' cannot stand for the {kernel.name} kernel")
        frequencies = rng.standard_normal(shape) / kernel.bandwidth
        if np.isfinite(freedom := _FREEDOM[kernel.name]):
            frequencies /= np.sqrt(rng.chisquare(freedom, shape[1]) / freedom)
        return cls(embedding, frequencies, rng.uniform(0, 2 * np.pi, shape[1]))

    @property
    def size(self) -> int:
        return len(self.phases)

    def features(self, X: Array, dtype: str) -> Array:
        angles = (product(self.embedding(X), self.frequencies) + self.phases).astype(dtype)
        return np.asarray(np.cos(angles) * (2 / self.size) ** 0.5)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))


@record("linear_basis")
class LinearBasis:
    """Φ(x) = x / √d, the features of the kernel x · x' / d."""

    sparse: ClassVar[bool] = False
    embedding: Embedding
    size: int

    def features(self, X: Array, dtype: str) -> Array:
        return np.asarray(self.embedding(X) / np.sqrt(self.size), dtype)

    def whitening(self, X: Array, dtype: str) -> DenseWhitening:
        return DenseWhitening.of(self.features(X, dtype))
