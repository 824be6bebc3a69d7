"""The fused pass: features to loss and gradient, with no rows × anchors temporary.

The loss arrives as the address of a C function (see `itl_dist.model.losses`), so that one compiled
pass serves every task.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from itl_dist._util.records import Array
from itl_dist.compute.jit import intrinsic, jit
from itl_dist.compute.products import gather, multiply, multiply_transposed, scatter

TILE = 64
"""Rows whose values at every anchor are held at once."""


@intrinsic
def _call(_: Any, address: Any, h: Any, rows: Any, anchors: Any, slopes: Any, kappa: Any) -> Any:
    """Call the tile loss at ``address`` with the arrays' pointers and the anchor count."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:5], arguments[1:5], strict=True)
        ]
        values = [*(array.data for array in arrays), arrays[-1].nitems, arguments[5]]
        prototype = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], prototype.as_pointer()), values)

    return types.float64(types.intp, h, rows, anchors, slopes, types.float64), emit


@jit
def fused_pass(
    leaves: Array,
    offsets: Array,
    dense: Array,
    rows: Array,
    coefficients: Array,
    level_features: Array,
    anchors: Array,
    losses: Array,
    smoothing: float,
    latent: Array,
    gradient: Array,
    bias_gradient: Array,
) -> float:
    """Return the weighted loss of some rows, and add its derivatives to the two gradients.

    Parameters
    ----------
    leaves, offsets, dense : (trees, n), (trees,), (n, columns)
        Input features Φ. Dense columns belong to the last rows of ``coefficients``.
    rows : (3, n)
        Target, half-width of the target's cell, and weight.
    coefficients : (features, r)
        W. ``gradient`` has the same shape.
    level_features, anchors : (terms · m, r), (terms · m, 3)
        For each term of the objective in turn, Ψ (or its slope) and each anchor's level,
        weight and bias. ``bias_gradient`` has one entry for each of their rows.
    losses : (terms,)
        The address of each term's tile loss.
    latent : (n rounded up to whole tiles, r)
        Scratch space for Φ W, and then for the derivative with respect to it.
    """
    count, rank = rows.shape[1], coefficients.shape[1]
    first_dense = len(coefficients) - dense.shape[1]
    per_term = len(anchors) // len(losses)
    transposed = np.zeros((rank, TILE), coefficients.dtype)
    h = np.empty((len(anchors), TILE), coefficients.dtype)
    tile_rows = np.zeros((3, TILE), coefficients.dtype)
    latent[:count] = 0
    gather(leaves, offsets, coefficients, latent)
    total = 0.0
    for start in range(0, count, TILE):
        stop = min(start + TILE, count)
        multiply(dense[start:stop], coefficients[first_dense:], latent[start:stop])
        tile_rows[2] = 0  # A short last tile is filled with rows of no weight.
        for i in range(start, stop):
            for k in range(3):
                tile_rows[k, i - start] = rows[k, i]
            for k in range(rank):
                transposed[k, i - start] = latent[i, k]
        h[:] = 0
        multiply(level_features, transposed, h)
        for term in range(len(losses)):
            a, b = term * per_term, (term + 1) * per_term
            slopes = bias_gradient[a:b]
            total += _call(losses[term], h[a:b], tile_rows, anchors[a:b], slopes, smoothing)
        latent[start : start + TILE] = 0
        multiply_transposed(h, level_features, latent[start : start + TILE])
        multiply_transposed(dense[start:stop], latent[start:stop], gradient[first_dense:])
    scatter(leaves, offsets, latent, gradient)
    return total
