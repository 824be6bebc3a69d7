"""Each kernel part's term Φ(x) W, and the product of their sum with the level basis."""

import functools

import numpy as np

from itl_dist._util.records import Array
from itl_dist.export.columns import column_product
from itl_dist.export.curves import Curves
from itl_dist.export.dispatch import Dispatcher
from itl_dist.export.embedding import embed
from itl_dist.export.forest import spread_product, votes_product
from itl_dist.export.graph import Tensor, affine, filled, full, integers, op, take, where
from itl_dist.export.kernels import kernel_values, typicality
from itl_dist.export.network import network_product
from itl_dist.export.trees import assign_bins, leaves_of
from itl_dist.model.bases.category import CategoryBasis
from itl_dist.model.bases.columns import ColumnBasis
from itl_dist.model.bases.dense import FourierBasis, LinearBasis, NystromBasis
from itl_dist.model.bases.forest import ForestSpread, ForestVotes
from itl_dist.model.bases.isolation import IsolationBasis
from itl_dist.model.bases.levels import LevelBasis
from itl_dist.model.bases.monotone import MonotoneBasis
from itl_dist.model.bases.network import NetworkBasis
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.kernel_model import KernelModel

part_product: Dispatcher[Tensor] = Dispatcher("kernel part", "features")
"""``(part, X, coefficients)`` gives Φ(x) W (n, r), for the part's rows of W."""

on_grid: Dispatcher[tuple[Curves, Array]] = Dispatcher("level basis", "__call__")
"""``(level_basis, kernel, X)`` gives the curves Φ(x) W Ψᵀ and b (G,) on the kernel model's grid."""

part_product.register(NetworkBasis)(network_product)
part_product.register(ColumnBasis)(column_product)
part_product.register(ForestVotes)(votes_product)
part_product.register(ForestSpread)(spread_product)


def input_product(kernel: KernelModel, X: Tensor, columns: Array) -> Tensor:
    """Φ(x) W (n, r) in float64, for some ``columns`` (r,) of W."""
    basis, terms = kernel.basis, []
    for part, coefficients in zip(basis.parts, basis.by_part(kernel.coefficients), strict=True):
        if part.size:
            terms.append(part_product(part, X, coefficients[:, columns]).astype(float))
    if not terms:
        return full(X, 0, len(columns))
    return functools.reduce(Tensor.__add__, terms)


@on_grid.register(LevelBasis)
def _eigenfunctions(basis: LevelBasis, kernel: KernelModel, X: Tensor) -> tuple[Curves, Array]:
    features, bias = kernel.level_terms(kernel.task.unwarp(kernel.anchors.grid))

    def points(j: Array) -> Tensor:
        # The others are padding, or the hat functions of other levels.
        used = np.flatnonzero(features[j].any(axis=0)) if features[j].any() else np.zeros(1, int)
        return input_product(kernel, X, used) @ features[np.ix_(j, used)].T

    return Curves(kernel.anchors.grid, points), bias


def _leaf_sum(leaves: Tensor, coefficients: Array, ordered: bool = False) -> Tensor:
    """The sum (n, r) of W's rows at ``leaves`` (n, trees): in float64 if it must keep order."""
    values = take(coefficients, op("Transpose", leaves))
    values = values.astype(float) if ordered else values
    return op("ReduceSum", values, integers([0]), keepdims=0)


@part_product.register(PartitionBasis)
def _partition(basis: PartitionBasis, X: Tensor, coefficients: Array) -> Tensor:
    return _leaf_sum(leaves_of(basis, X), coefficients, basis.constrained)


@part_product.register(CategoryBasis)
def _category(basis: CategoryBasis, X: Tensor, coefficients: Array) -> Tensor:
    leaves = filled(X.columns(basis.fields), -1) + 1
    firsts = np.cumsum(basis.leaf_counts) - basis.leaf_counts
    leaves = where(leaves < basis.leaf_counts, leaves, 0) + firsts
    return _leaf_sum(leaves.astype(np.int32), coefficients)


@part_product.register(MonotoneBasis)
def _monotone(basis: MonotoneBasis, X: Tensor, coefficients: Array) -> Tensor:
    firsts = np.cumsum(basis.leaf_counts) - basis.leaf_counts
    leaves = assign_bins(basis.bins, X.columns(basis.fields)) + firsts
    return _leaf_sum(leaves.astype(np.int32), coefficients, ordered=True)


@part_product.register(NystromBasis)
def _nystrom(basis: NystromBasis, X: Tensor, coefficients: Array) -> Tensor:
    points = embed(basis.embedding, X)
    return (
        kernel_values(basis.kernel, points, basis.centers, coefficients.dtype.name) @ coefficients
    )


@part_product.register(IsolationBasis)
def _isolation(basis: IsolationBasis, X: Tensor, coefficients: Array) -> Tensor:
    factors = (typicality(it, X) for it in basis.typicalities)
    return functools.reduce(Tensor.__mul__, factors, _nystrom(basis, X, coefficients).astype(float))


@part_product.register(FourierBasis)
def _fourier(basis: FourierBasis, X: Tensor, coefficients: Array) -> Tensor:
    angles = affine(embed(basis.embedding, X), basis.frequencies, basis.phases)
    return op("Cos", angles.astype(coefficients.dtype)) @ (coefficients * (2 / basis.size) ** 0.5)


@part_product.register(LinearBasis)
def _linear(basis: LinearBasis, X: Tensor, coefficients: Array) -> Tensor:
    return embed(basis.embedding, X) @ (coefficients.astype(float) / np.sqrt(basis.size))
