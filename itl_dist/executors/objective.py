"""The data term of the objective, block by block. Workers return sums; the driver divides."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.compute.products import aligned
from itl_dist.executors.blocks import Chunk, Chunked
from itl_dist.model import losses
from itl_dist.model.bases.base import Features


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
    """The weight of indices rows, their weighted loss, and its gradients in W and in b."""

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


class _Pass:
    """The fused pass at one query, with its scratch space and the sums so far."""

    def __init__(self, query: Query) -> None:
        (size, rank), dtype = query.coefficients.shape, query.coefficients.dtype
        addresses = np.array([losses.address(loss, dtype) for loss in query.losses], np.intp)
        # Arrays that crossed the network are read-only, and Numba would compile again for those.
        shared = query.coefficients, query.level_features, query.anchors
        w, psi, anchors = (array if array.flags.writeable else array.copy() for array in shared)
        self._arguments = w, psi, anchors, addresses, query.smoothing
        self.latent = aligned((0, rank), dtype)
        self.gradient, self.bias_gradient = (
            aligned((size, rank), dtype),
            np.zeros(len(query.anchors)),
        )

    def add(self, rows: Array, features: Features) -> float:
        """The rows' loss. ``latent`` is left with each row's weighted gradient in ΦW."""
        if len(self.latent) < rows.shape[1] + TILE:
            self.latent = aligned((rows.shape[1] + TILE, self.latent.shape[1]), self.latent.dtype)
        inputs = features.leaves, features.offsets, features.dense, rows
        arguments = *inputs, *self._arguments, self.latent, self.gradient, self.bias_gradient
        return fused_pass(*arguments)


def block_sums(block: Chunked, query: Query) -> Sums:
    """One pass over a block, for threads and Dask workers alike."""
    fused, weight, loss = _Pass(query), 0.0, 0.0
    for chunk in block.chunks(query.with_held):
        rows, features = chunk.open()
        weight += rows[2].sum()
        loss += fused.add(rows, features)
    return Sums(weight, loss, fused.gradient, fused.bias_gradient)


def row_gradients(
    selected: Iterable[tuple[Chunk, Array]], query: Query
) -> Iterator[tuple[Array, Array]]:
    """For indices rows of each chunk, their weights (n,) and their loss's gradient in ΦW (n, r)."""
    fused = _Pass(query)
    for chunk, indices in selected:
        rows, features = chunk.open()
        rows, leaves = rows.take(indices, axis=1), features.leaves.take(indices, axis=1)
        fused.add(rows, Features(leaves, features.offsets, features.dense[indices]))
        yield rows[2], fused.latent[: rows.shape[1]] / rows[2][:, None]
