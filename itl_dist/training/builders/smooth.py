"""The parts whose kernel decays with distance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from itl_dist.data.encoder import Field
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.dense import FourierBasis, NystromBasis
from itl_dist.model.kernels import Kernel
from itl_dist.settings import BasisName, Metric
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext, MemoryNeed, Part
from itl_dist.training.builders.metric import embedding
from itl_dist.training.builders.ridge import typical_distance

# The centres' Gram matrix, its eigenvectors, LAPACK's workspace and two roots, in float64.
_BYTES_A_PAIR = 6 * 8


@dataclass(frozen=True, kw_only=True)
class SmoothPart(Part):
    """The `Kernel` of this name, by its values at centres or by Fourier features."""

    basis: BasisName = "nystrom"
    metric: Metric | None = None
    bandwidth: float | None = None
    n_centers: int | None = None

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return not all(column.sign for column in columns)

    def with_defaults(self, rows: int, by_time: bool) -> Self:
        return replace(self, n_centers=self.n_centers or defaults.centers(rows))

    def build(self, context: BuildContext) -> Basis:
        key = self.name, self.basis, self.metric, self.bandwidth, self.n_centers
        return context.cached(key, lambda: self._build(context))

    def chosen(self) -> dict[str, Any]:
        return {"metric": self.metric, "bandwidth": self.bandwidth, "n_centers": self.n_centers}

    def memory_needs(self, sample_rows: int, total_rows: int, rank: int) -> Iterator[MemoryNeed]:
        def gram(centers: int) -> int:
            return _BYTES_A_PAIR * centers**2

        if self.basis == "exact":
            advice = "use at most {:,} rows, or basis='nystrom'"
            yield MemoryNeed(f"basis='exact' on {total_rows:,} rows", total_rows, gram, advice)
        else:
            count = self.n_centers or 1
            yield MemoryNeed(f"n_centers={count:,}", count, gram, "n_centers={} would fit")

    def _build(self, context: BuildContext) -> Basis:
        count = len(context.rows) if self.basis == "exact" else self.n_centers or 1
        axes = embedding(context, self.metric or ("raw" if self.name == "chi2" else "standard"))
        points = axes(context.rows.X[: max(4 * count, 400)])
        kernel = Kernel(self.name, self.bandwidth or typical_distance(points))
        if self.basis == "fourier":
            rng = np.random.default_rng(context.seed)
            return FourierBasis.draw(axes, kernel, (points.shape[1], count), rng)
        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        return NystromBasis(axes, kernel, points[distinct[:count]])
