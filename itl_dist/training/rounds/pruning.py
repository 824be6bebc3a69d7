"""Dropping the splits that hardly move any answer."""

from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.trees import subtree_sums
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.kernel_model import KernelModel


def pruned(model: KernelModel, share: float) -> KernelModel:
    """The model without its weakest subtrees, which hold at most this share of the effects.

    A split's effect is the mean square of what its contrast adds to h. Contrasts have mean zero,
    so a subtree gives way to one leaf with the mean of its values.
    """
    anchors, parts = model.anchors, model.basis.parts
    level_sizes = anchors.weights @ anchors.basis(anchors.basis.coordinates) ** 2
    values = model.basis.by_part(model.coefficients)
    effects = {
        part: _effects(part, leaves, level_sizes)
        for part, leaves in zip(parts, values, strict=True)
        if isinstance(part, PartitionBasis) and len(part.splits)
    }
    if not effects:
        return model
    single, below = np.hstack(list(effects.values()))
    order = np.argsort(below)
    dropped = np.searchsorted(np.cumsum(single[order]), share * single.sum())
    least = below[order[min(dropped, len(order) - 1)]]
    kept: list[tuple[Basis, Array, float]] = [
        keep_splits(part, leaves, effects[part][1] >= least)
        if isinstance(part, PartitionBasis) and part in effects
        else (part, leaves, 1.0)
        for part, leaves in zip(parts, values, strict=True)
    ]
    smaller, coefficients, ratios = zip(*kept, strict=True)
    weights = tuple(map(float, np.multiply(model.penalty.weights, ratios)))
    return replace(
        model,
        basis=replace(model.basis, parts=smaller),
        coefficients=np.vstack(coefficients),
        penalty=replace(model.penalty, weights=weights),
    )


def _effects(part: PartitionBasis, values: Array, level_sizes: Array) -> Array:
    """Each split's effect, and that of its whole subtree: (2, splits)."""
    contrasts = part.whitening(np.empty(0), "float32")
    single = contrasts.coordinates(values) ** 2 @ level_sizes * contrasts.spectrum
    return np.array([single, subtree_sums(contrasts.children, single)])


def keep_splits(
    part: PartitionBasis, values: Array, keep: Array
) -> tuple[PartitionBasis, Array, float]:
    """The kept splits, their leaves' values, and the factor on the weight to keep their prior."""
    keep[part.starts[:-1]] = True  # A tree needs one split.
    smaller = part.with_splits(keep)
    before, after = (basis.whitening(np.empty(0), "float32") for basis in (part, smaller))
    ratio = float(before.spectrum[keep].sum())
    coordinates = (before.coordinates(values)[keep] * ratio**0.5).astype(np.float32)
    leaves = np.zeros((smaller.size, values.shape[1]), np.float32)
    after.expand(coordinates, leaves)
    return smaller, leaves, ratio
