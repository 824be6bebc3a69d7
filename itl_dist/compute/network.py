"""A small gated network, and its forward pass.

A row is one position in ``table`` for each embedded field, and then any plain numbers. Between two
rows of the table it is interpolated, so a number's embedding is piecewise linear, and a category's
is one row. The first layer takes the embeddings and the plain numbers side by side.
A hidden layer maps x to u / √(1 + mean u² / 32), where u = a ⊙ b σ(b), (a, b) = x W + c and
σ(b) = ½ + ½ b / √(b² + 4). The gate makes products easy to learn, and the root keeps them bounded.
The last layer is linear. All parameters lie in one float32 vector: the table, then each W and c.

``widths`` lists the size of the first layer's input, of each hidden layer and of the output. All
are multiples of 16.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.interpolation import find_piece
from itl_dist.compute.jit import fast_jit, jit
from itl_dist.compute.lanes import WIDE, load_wide, multiply, multiply_add, splat_wide, store
from itl_dist.compute.matmul import matmul

EMBEDDING = WIDE
"""The numbers in a row of the table."""
_FORWARD_ROWS = 64
BOUND = 32


@jit
def layers_of(parameters: Array, widths: Array) -> list[Array]:
    """Each layer's W with c as its last row, as views. They fill the end of the vector."""
    layers, end = [], len(parameters)
    for k in range(len(widths) - 1, 0, -1):
        rows, columns = widths[k - 1] + 1, widths[k] * (1 if k == len(widths) - 1 else 2)
        layers.append(parameters[end - rows * columns : end].reshape((rows, columns)))
        end -= rows * columns
    return layers[::-1]


@jit
def table_positions(X: Array, fields: Array, starts: Array, knots: Array) -> Array:
    """Each value's place among its field's knots, as a row of the table and a share of the next."""
    positions = np.empty((len(X), len(fields)), np.float32)
    for i in range(len(X)):
        for j, field in enumerate(fields):
            value, first, last = X[i, field], starts[j], starts[j + 1] - 2
            if not knots[first] < value < knots[last]:
                positions[i, j] = (
                    last + 1 if np.isnan(value) else last if value > knots[first] else first
                )
                continue
            row = first + find_piece(knots[first : last + 1], value)
            positions[i, j] = row + (value - knots[row]) / (knots[row + 1] - knots[row])
    return positions


@jit
def _embed(table: Array, rows: Array, embedded: int, out: Array) -> None:
    """The first layer's input, for rows whose first ``embedded`` values are positions."""
    shares = np.empty(2, np.float32)
    for i in range(len(rows)):
        for j in range(embedded):
            row = int(rows[i, j])
            shares[1] = rows[i, j] - np.float32(row)
            shares[0] = np.float32(1) - shares[1]
            below = multiply(splat_wide(shares, 0), load_wide(table, row * EMBEDDING))
            above = load_wide(table, (row + 1) * EMBEDDING)
            at = i * out.shape[1] + j * EMBEDDING
            store(out, at, multiply_add(splat_wide(shares, 1), above, below))
        numbers, inputs = rows[i, embedded:], out[i, embedded * EMBEDDING :]
        for j in range(len(numbers)):
            inputs[j] = numbers[j]


@fast_jit
def _gate(sums: Array, keep: Array, out: Array) -> None:
    width = out.shape[1]
    for i in range(len(out)):
        a, b, kept, row = sums[i, :width], sums[i, width:], keep[i], out[i]
        squares = np.float32(0)
        for k in range(width):
            root = np.sqrt(b[k] * b[k] + np.float32(4))
            row[k] = a[k] * b[k] * (np.float32(0.5) + np.float32(0.5) * b[k] / root)
            squares += row[k] * row[k]
        scale = np.float32(1) / np.sqrt(np.float32(1) + squares / np.float32(BOUND * width))
        for k in range(width):
            row[k] *= scale * kept[k]


@jit
def buffers(rows: int, layers: list[Array]) -> tuple[list[Array], list[Array]]:
    """Space for each layer's input, and for its x W + c."""
    inputs = [np.zeros((rows, len(layer) - 1), np.float32) for layer in layers]
    return inputs, [np.empty((rows, layer.shape[1]), np.float32) for layer in layers]


@jit
def propagate(
    table: Array,
    layers: list[Array],
    rows: Array,
    embedded: int,
    keep: Array,
    inputs: list[Array],
    sums: list[Array],
) -> None:
    """Fill the buffers. ``keep`` (rows + layers, width) multiplies the hidden units."""
    _embed(table, rows, embedded, inputs[0])
    for k, layer in enumerate(layers):
        out = sums[k]
        for i in range(len(out)):
            for lane in range(0, out.shape[1], WIDE):
                store(
                    out, i * out.shape[1] + lane, load_wide(layer, layer.size - out.shape[1] + lane)
                )
        matmul(inputs[k], len(layer) - 1, 1, layer[:-1], out, True)
        if k + 1 < len(layers):
            _gate(out, keep[k:], inputs[k + 1])


@jit
def forward(parameters: Array, widths: Array, rows: Array, embedded: int) -> Array:
    """The outputs (n, widths[-1]) for rows whose first ``embedded`` values are positions."""
    layers, count = layers_of(parameters, widths), len(rows)
    size = min(_FORWARD_ROWS, count + -count % 4)
    inputs, sums = buffers(size, layers)
    keep = np.ones((size + len(layers), widths[1:].max()), np.float32)
    out = np.empty((count, widths[-1]), np.float32)
    for start in range(0, count, _FORWARD_ROWS):
        some = rows[start : start + _FORWARD_ROWS]
        propagate(parameters, layers, some, embedded, keep, inputs, sums)
        out[start : start + len(some)] = sums[-1][: len(some)]
    return out
