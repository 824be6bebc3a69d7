"""The forward pass of `itl_dist.compute.network`, in a graph."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.network import BOUND, EMBEDDING, layers_of
from itl_dist.export.graph import (
    Tensor,
    affine,
    constant,
    filled,
    hstack,
    integers,
    isnan,
    maximum,
    minimum,
    op,
    take,
    where,
)
from itl_dist.export.maps import interpolate_columns
from itl_dist.model.bases.network import MOST_DEVIATIONS, NetworkBasis, NetworkInputs


def network_product(basis: NetworkBasis, X: Tensor, coefficients: Array) -> Tensor:
    """Φ(x) W (n, r). The last layer is linear, so W is multiplied into it."""
    layers = list(layers_of(basis.parameters, basis.widths))
    table = basis.parameters[: len(basis.parameters) - sum(layer.size for layer in layers)]
    parts, count = [], EMBEDDING * len(basis.inputs.fields)
    if count:
        parts.append(_embedded(table.reshape(-1, EMBEDDING), _table_positions(basis.inputs, X)))
    if numbers := basis.inputs.numbers:
        scores = filled((X.columns(numbers.fields) - numbers.means) / numbers.deviations, 0)
        parts.append(scores.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS).astype(np.float32))
        count += len(numbers.fields)
    x = hstack(parts)
    layers[0] = np.vstack([layers[0][:count], layers[0][-1:]])  # The other inputs are padding.
    for layer in layers[:-1]:
        x = _gated(x, layer)
    last = layers[-1][:, : basis.size].astype(float) @ coefficients
    return affine(x, last[:-1], last[-1])


def _table_positions(inputs: NetworkInputs, X: Tensor) -> Tensor:
    """Each value's row of the table (n, fields), plus its share of the next row."""
    firsts, lasts, maps = inputs.starts[:-1], inputs.starts[1:] - 2, []
    for first, last in zip(firsts, lasts, strict=True):
        knots, rows = inputs.knots[first : last + 1], np.arange(first, last + 1.0)
        if (np.diff(knots) == 1).all():  # Codes need no search.
            knots, rows = knots[0] + np.arange(2.0), first + np.arange(2.0)
        maps.append((knots, rows))
    x = X.columns(inputs.fields)
    positions = minimum(maximum(interpolate_columns(maps, x), firsts), lasts)
    return where(isnan(x), lasts + 1, positions).astype(np.float32)


def _embedded(table: Array, positions: Tensor) -> Tensor:
    """The table's rows at the positions, side by side (n, fields × `EMBEDDING`)."""
    rows, stored = op("Floor", positions), constant(table)
    following = minimum(op("Range", *map(integers, (1, len(table) + 1, 1))), len(table) - 1)
    rises, row = take(stored, following) - stored, rows.astype(np.int32)
    return (take(stored, row) + take(rises, row) * (positions - rows).reshape(0, 0, 1)).reshape(
        0, -1
    )


def _gated(x: Tensor, layer: Array) -> Tensor:
    """u / √(1 + mean u² / 32), where u = (a / 2) b (1 + b / √(b² + 4)) and (a, b) = x W + c."""
    width = layer.shape[1] // 2
    half_a, b = (affine(x, it[:-1], it[-1]) for it in (layer[:, :width] / 2, layer[:, width:]))
    squares = b * b
    u = half_a * (b + squares / op("Sqrt", squares + 4))
    return u * (1 / op("Sqrt", (u * u).sum() / (BOUND * width) + 1))
