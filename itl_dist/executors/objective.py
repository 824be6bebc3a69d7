"""The data term of the objective, block by block. Workers return sums; the driver divides."""

from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.compute.products import aligned
from itl_dist.executors.blocks import Chunked
from itl_dist.model import losses
from itl_dist.model.fitted import CHUNK_ROWS


@dataclass(frozen=True)
class Query:
    """A point at which to evaluate; `itl_dist.compute.fused.fused_pass` has the shapes."""

    coefficients: Array
    level_features: Array
    anchors: Array
    losses: tuple[losses.Loss, ...]
    smoothing: float
    with_held: bool

    def __call__(self, block: Chunked) -> "Sums":
        """The operation of a pass, for `BlockSet.reduce`."""
        return block_sums(block, self)


@dataclass(frozen=True)
class Sums:
    """The weight of some rows, their weighted loss, and its gradients in W and in b."""

    weight: float
    loss: float
    gradient: Array
    bias_gradient: Array

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.weight + other.weight,
            self.loss + other.loss,
            self.gradient + other.gradient,
            self.bias_gradient + other.bias_gradient,
        )


def block_sums(block: Chunked, query: Query) -> Sums:
    """One pass over a block, for threads and Dask workers alike."""
    (size, rank), dtype = query.coefficients.shape, query.coefficients.dtype
    addresses = np.array([losses.address(loss, dtype) for loss in query.losses], np.intp)
    latent, gradient = aligned((CHUNK_ROWS + TILE, rank), dtype), aligned((size, rank), dtype)
    bias_gradient = np.zeros(len(query.anchors))
    # Arrays that crossed the network are read-only, and Numba would compile again for those.
    shared = query.coefficients, query.level_features, query.anchors
    coefficients, level_features, anchors = (a if a.flags.writeable else a.copy() for a in shared)
    weight = loss = 0.0
    for chunk in block.chunks(query.with_held):
        rows, features = chunk.open()
        weight += rows[2].sum()
        loss += fused_pass(
            features.leaves,
            features.offsets,
            features.dense,
            rows,
            coefficients,
            level_features,
            anchors,
            addresses,
            query.smoothing,
            latent,
            gradient,
            bias_gradient,
        )
    return Sums(weight, loss, gradient, bias_gradient)
