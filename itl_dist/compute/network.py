"""A small gated network: its forward pass, and its training by minibatches.

A row is one position in ``table`` for each field. Between two rows of the table it is
interpolated, so a number's embedding is piecewise linear, and a category's is one row.
A hidden layer maps x to u / √(1 + mean u² / 32), where u = a ⊙ b σ(b), (a, b) = x W + c and
σ(b) = ½ + ½ b / √(b² + 4). The gate makes products easy to learn, and the root keeps them bounded.
The last layer is linear. All parameters lie in one float32 vector: the table, then each W and c.

``widths`` lists the size of the joined embeddings, of each hidden layer and of the output. All
are multiples of 16.
"""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.compute.interpolation import find_piece
from itl_dist.compute.jit import fast_jit, jit
from itl_dist.compute.lanes import WIDE, add, load_wide, multiply, multiply_add, splat_wide, store
from itl_dist.compute.matmul import matmul
from itl_dist.compute.optimizers import adam, muon

EMBEDDING = WIDE
"""The numbers in a row of the table."""
_FORWARD_ROWS = 128
_BOUND = 32


@jit
def _layers(parameters: Array, widths: Array) -> list[Array]:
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
def _embed(table: Array, positions: Array, out: Array, transposed: bool) -> None:
    """``out`` += the rows' embeddings, or if ``transposed``, ``table`` += its gradient."""
    shares = np.empty(2, np.float32)
    for i in range(len(positions)):
        for j in range(positions.shape[1]):
            row = int(positions[i, j])
            shares[1] = positions[i, j] - np.float32(row)
            shares[0] = np.float32(1) - shares[1]
            at = i * out.shape[1] + j * EMBEDDING
            for side in range(2):
                share, to = splat_wide(shares, side), (row + side) * EMBEDDING
                if transposed:
                    store(table, to, multiply_add(share, load_wide(out, at), load_wide(table, to)))
                else:
                    store(out, at, multiply_add(share, load_wide(table, to), load_wide(out, at)))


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
        scale = np.float32(1) / np.sqrt(np.float32(1) + squares / np.float32(_BOUND * width))
        for k in range(width):
            row[k] *= scale * kept[k]


@fast_jit
def _gate_gradient(sums: Array, keep: Array, gradient: Array) -> None:
    """Replace a layer's ``sums`` by the gradient in them. ``gradient`` is overwritten."""
    width = gradient.shape[1]
    gates, slopes = np.empty(width, np.float32), np.empty(width, np.float32)
    for i in range(len(sums)):
        a, b, kept, above = sums[i, :width], sums[i, width:], keep[i], gradient[i]
        # Each loop writes little, or the compiler would not vectorise it.
        for k in range(width):
            inverse = np.float32(1) / np.sqrt(b[k] * b[k] + np.float32(4))
            sigmoid = np.float32(0.5) + np.float32(0.5) * b[k] * inverse
            gates[k] = b[k] * sigmoid
            slopes[k] = sigmoid + np.float32(2) * b[k] * inverse * inverse * inverse
        squares = inner = np.float32(0)
        for k in range(width):
            unit = a[k] * gates[k]
            squares += unit * unit
            inner += unit * above[k] * kept[k]
        scale = np.float32(1) / np.sqrt(np.float32(1) + squares / np.float32(_BOUND * width))
        inner *= scale * scale / np.float32(_BOUND * width)
        for k in range(width):
            above[k] = scale * (above[k] * kept[k] - inner * a[k] * gates[k])
        for k in range(width):
            b[k] = above[k] * a[k] * slopes[k]
        for k in range(width):
            a[k] = above[k] * gates[k]


@jit
def _buffers(rows: int, layers: list[Array]) -> tuple[list[Array], list[Array]]:
    """Space for each layer's input, and for its x W + c."""
    inputs = [np.empty((rows, len(layer) - 1), np.float32) for layer in layers]
    return inputs, [np.empty((rows, layer.shape[1]), np.float32) for layer in layers]


@jit
def _forward(
    table: Array,
    layers: list[Array],
    positions: Array,
    keep: Array,
    inputs: list[Array],
    sums: list[Array],
) -> None:
    """Fill the buffers. ``keep`` (rows + layers, width) multiplies the hidden units."""
    inputs[0][:] = 0
    _embed(table, positions, inputs[0], False)
    for k, layer in enumerate(layers):
        out = sums[k]
        for i in range(len(out)):
            for lane in range(0, out.shape[1], WIDE):
                store(
                    out, i * out.shape[1] + lane, load_wide(layer, layer.size - out.shape[1] + lane)
                )
        matmul(inputs[k], len(layer) - 1, 1, layer[:-1], out)
        if k + 1 < len(layers):
            _gate(out, keep[k:], inputs[k + 1])


@jit
def forward(parameters: Array, widths: Array, positions: Array) -> Array:
    """The outputs (n, widths[-1]) for ``positions`` (n, fields)."""
    layers, count = _layers(parameters, widths), len(positions)
    size = min(_FORWARD_ROWS, count + -count % 4)
    inputs, sums = _buffers(size, layers)
    keep = np.ones((size + len(layers), widths[1:].max()), np.float32)
    out = np.empty((count, widths[-1]), np.float32)
    for start in range(0, count, _FORWARD_ROWS):
        batch_positions = positions[start : start + _FORWARD_ROWS]
        _forward(parameters, layers, batch_positions, keep, inputs, sums)
        out[start : start + len(batch_positions)] = sums[-1][: len(batch_positions)]
    return out


@fast_jit
def correlate(free: Array, carry: Array, out: Array) -> None:
    """The table for its free parameters: row r = carry[r] · row r-1 + √(1 - carry[r]²) · free[r].

    A step on one free row then moves a whole range of a number's embedding, and weight decay
    favours smooth ones.
    """
    gains, row = np.sqrt(np.float32(1) - carry * carry), load_wide(free, 0)
    for r in range(len(carry)):
        innovation = multiply(splat_wide(gains, r), load_wide(free, r * EMBEDDING))
        row = multiply_add(splat_wide(carry, r), row, innovation)
        store(out, r * EMBEDDING, row)


@fast_jit
def _correlate_transposed(carry: Array, gradient: Array) -> None:
    gains = np.sqrt(np.float32(1) - carry * carry)
    carried = load_wide(np.zeros(EMBEDDING, np.float32), 0)
    for r in range(len(carry) - 1, -1, -1):
        row = add(load_wide(gradient, r * EMBEDDING), carried)
        store(gradient, r * EMBEDDING, multiply(splat_wide(gains, r), row))
        carried = multiply(splat_wide(carry, r), row)


@jit
def _backward(
    layers: list[Array],
    positions: Array,
    keep: Array,
    inputs: list[Array],
    sums: list[Array],
    widths: Array,
    gradient: Array,
) -> None:
    """Add the parameters' gradient, given the output's in ``sums[-1]``. It overwrites buffers."""
    gradients = _layers(gradient, widths)
    for k in range(len(layers) - 1, -1, -1):
        above, below, layer_gradient = sums[k], inputs[k], gradients[k]
        matmul(below, 1, below.shape[1], above, layer_gradient[:-1])
        for i in range(len(above)):
            for lane in range(0, above.shape[1], WIDE):
                at = layer_gradient.size - above.shape[1] + lane
                store(
                    layer_gradient,
                    at,
                    add(load_wide(layer_gradient, at), load_wide(above, i * above.shape[1] + lane)),
                )
        below[:] = 0
        matmul(above, above.shape[1], 1, layers[k][:-1].T.copy(), below)
        if k:
            _gate_gradient(sums[k - 1], keep[k - 1 :], below)
    _embed(gradient, positions, inputs[0], True)


@jit
def _step_layers(
    state: Array, gradient: Array, widths: Array, start: int, rates: Array, decay: float
) -> None:
    """Muon moves each hidden W. AdamW moves each c, and the last layer."""
    momenta, gradients = _layers(state[1], widths), _layers(gradient, widths)
    for k, layer in enumerate(_layers(state[0], widths)[:-1]):
        muon(layer[:-1], momenta[k][:-1], gradients[k][:-1], rates[2], 1 - rates[1] * decay)
        start += layer.size
        adam(state, gradient, start - layer.shape[1], start, rates[1], decay)
    adam(state, gradient, start, len(gradient), rates[1], decay)


@jit
def train(
    state: Array,
    widths: Array,
    carry: Array,
    positions: Array,
    rows: Array,
    batches: Array,
    rates: Array,
    decays: Array,
    keep: Array,
    level_features: Array,
    anchors: Array,
    losses: Array,
    smoothing: float,
) -> float:
    """Take a step on each batch, and return the mean loss.

    Parameters
    ----------
    state : (3, parameters)
        The parameters, with the table in the form that `correlate` takes, and two moments.
    positions, rows : (n, fields), (3, n)
        The inputs, and their target, half-width and weight.
    batches : (steps, size)
        The rows of each step. ``size`` is a multiple of 4.
    rates, decays : (steps, 3), (2,)
        The learning rate and the weight decay of the table, and of the layers. The third rate is
        Muon's.
    keep : (more than size + layers, width)
        Dropout's multipliers. Each step reads them from another row on.
    level_features, anchors, losses, smoothing
        As for `fused_pass`, which gives the loss of the outputs as coefficients of Ψ.
    """
    size, outputs, boundary = batches.shape[1], widths[-1], len(carry) * EMBEDDING
    layers, gradient = _layers(state[0], widths), np.empty(state.shape[1], np.float32)
    inputs, sums = _buffers(size, layers)
    table, batch_rows = np.empty(boundary, np.float32), np.empty((3, size))
    rank = level_features.shape[1]
    identity = np.eye(outputs, rank).astype(np.float32)
    latent, unused = np.zeros((size + TILE, rank), np.float32), np.zeros_like(identity)
    no_leaves, no_offsets = np.empty((0, size), np.uint16), np.empty(0, np.int64)
    total = 0.0
    for step, batch in enumerate(batches):
        batch_positions, masks = (
            positions[batch],
            keep[batch[0] % (len(keep) - size - len(layers)) :],
        )
        for i, row in enumerate(batch):
            batch_rows[0, i], batch_rows[1, i] = rows[0, row], rows[1, row]
            batch_rows[2, i] = rows[2, row] / size
        correlate(state[0], carry, table)
        _forward(table, layers, batch_positions, masks, inputs, sums)
        out, bias_gradient = sums[-1], np.zeros(len(anchors))
        total += fused_pass(
            no_leaves,
            no_offsets,
            out,
            batch_rows,
            identity,
            level_features,
            anchors,
            losses,
            smoothing,
            latent,
            unused,
            bias_gradient,
        )
        for i in range(size):
            for k in range(outputs):
                out[i, k] = latent[i, k] if k < rank else 0
        gradient[:] = 0
        _backward(layers, batch_positions, masks, inputs, sums, widths, gradient)
        _correlate_transposed(carry, gradient)
        adam(state, gradient, 0, boundary, rates[step, 0], decays[0])
        _step_layers(state, gradient, widths, boundary, rates[step], decays[1])
    return total / len(batches)
