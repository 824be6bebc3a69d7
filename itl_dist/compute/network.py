"""A small gated network: its forward pass, and its training by minibatches.

A row is one position in ``table`` for each field. Between two rows of the table it is
interpolated, so a number's embedding is piecewise linear, and a category's is a row of its own.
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
from itl_dist.compute.lanes import WIDTH, add, load, multiply_add, splat, store

EMBEDDING = 16
"""The numbers in a row of the table."""
_FORWARD_ROWS = 128
_BOUND = 32
_MOMENTUM, _SQUARES = 0.9, 0.99


@jit
def matmul(left: Array, row_step: int, inner_step: int, right: Array, out: Array) -> None:
    """``out += L @ right``, where ``L[i, k]`` lies ``i * row_step + k * inner_step`` into ``left``.

    ``out`` has a multiple of 4 rows and of 16 columns. Unlike BLAS's, a row's result depends
    neither on the rows around it nor on a number of threads.
    """
    (rows, width), inner = out.shape, len(right)
    for i in range(0, rows, 4):
        for lane in range(0, width, 2 * WIDTH):
            a, b = i * width + lane, (i + 1) * width + lane
            c, d = (i + 2) * width + lane, (i + 3) * width + lane
            a0, a1, b0, b1 = load(out, a), load(out, a + WIDTH), load(out, b), load(out, b + WIDTH)
            c0, c1, d0, d1 = load(out, c), load(out, c + WIDTH), load(out, d), load(out, d + WIDTH)
            for k in range(inner):
                low, high = load(right, k * width + lane), load(right, k * width + lane + WIDTH)
                at = i * row_step + k * inner_step
                factor = splat(left, at)
                a0, a1 = multiply_add(factor, low, a0), multiply_add(factor, high, a1)
                factor = splat(left, at + row_step)
                b0, b1 = multiply_add(factor, low, b0), multiply_add(factor, high, b1)
                factor = splat(left, at + 2 * row_step)
                c0, c1 = multiply_add(factor, low, c0), multiply_add(factor, high, c1)
                factor = splat(left, at + 3 * row_step)
                d0, d1 = multiply_add(factor, low, d0), multiply_add(factor, high, d1)
            for at, low, high in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(out, at, low)
                store(out, at + WIDTH, high)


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
            for side in range(2):
                share = splat(shares, side)
                for lane in range(0, EMBEDDING, WIDTH):
                    a, b = (row + side) * EMBEDDING + lane, i * out.shape[1] + j * EMBEDDING + lane
                    if transposed:
                        store(table, a, multiply_add(share, load(out, b), load(table, a)))
                    else:
                        store(out, b, multiply_add(share, load(table, a), load(out, b)))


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
    """Replace a layer's ``sums`` by the gradient in them, given the one in its output."""
    width = gradient.shape[1]
    units = np.empty(width, np.float32)
    for i in range(len(sums)):
        a, b, kept, above = sums[i, :width], sums[i, width:], keep[i], gradient[i]
        squares = inner = np.float32(0)
        for k in range(width):
            inverse = np.float32(1) / np.sqrt(b[k] * b[k] + np.float32(4))
            sigmoid = np.float32(0.5) + np.float32(0.5) * b[k] * inverse
            gate, slope = (
                b[k] * sigmoid,
                sigmoid + np.float32(2) * b[k] * inverse * inverse * inverse,
            )
            units[k], a[k], b[k] = a[k] * gate, gate, a[k] * slope
            squares += units[k] * units[k]
            inner += units[k] * above[k] * kept[k]
        scale = np.float32(1) / np.sqrt(np.float32(1) + squares / np.float32(_BOUND * width))
        inner *= scale * scale / np.float32(_BOUND * width)
        for k in range(width):
            in_unit = scale * (above[k] * kept[k] - inner * units[k])
            a[k] *= in_unit
            b[k] *= in_unit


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
            for lane in range(0, out.shape[1], WIDTH):
                store(out, i * out.shape[1] + lane, load(layer, layer.size - out.shape[1] + lane))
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
        some = positions[start : start + _FORWARD_ROWS]
        _forward(parameters, layers, some, keep, inputs, sums)
        out[start : start + len(some)] = sums[-1][: len(some)]
    return out


@fast_jit
def correlate(free: Array, carry: Array, out: Array) -> None:
    """The table for its free parameters: row r = carry[r] · row r-1 + √(1 - carry[r]²) · free[r].

    A step on one free row then moves a whole stretch of a number's embedding, and weight decay
    favours smooth ones.
    """
    for r in range(len(carry)):
        gain, at = np.sqrt(np.float32(1) - carry[r] * carry[r]), r * EMBEDDING
        for k in range(at, at + EMBEDDING):
            out[k] = gain * free[k] + (carry[r] * out[k - EMBEDDING] if carry[r] else 0)


@fast_jit
def _correlate_transposed(carry: Array, gradient: Array) -> None:
    for r in range(len(carry) - 1, -1, -1):
        if carry[r]:
            gain, at = np.sqrt(np.float32(1) - carry[r] * carry[r]), r * EMBEDDING
            for k in range(at, at + EMBEDDING):
                gradient[k - EMBEDDING] += carry[r] * gradient[k]
                gradient[k] *= gain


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
    """Add the parameters' gradient, given the output's in ``sums[-1]``. This spoils the buffers."""
    gradients = _layers(gradient, widths)
    for k in range(len(layers) - 1, -1, -1):
        above, below, own = sums[k], inputs[k], gradients[k]
        matmul(below, 1, below.shape[1], above, own[:-1])
        for i in range(len(above)):
            for lane in range(0, above.shape[1], WIDTH):
                at = own.size - above.shape[1] + lane
                store(own, at, add(load(own, at), load(above, i * above.shape[1] + lane)))
        below[:] = 0
        matmul(above, above.shape[1], 1, layers[k][:-1].T.copy(), below)
        if k:
            _gate_gradient(sums[k - 1], keep[k - 1 :], below)
    _embed(gradient, positions, inputs[0], True)


@fast_jit
def _adam(state: Array, gradient: Array, start: int, stop: int, rate: float, decay: float) -> None:
    """One AdamW step on a stretch of ``state`` (3, parameters): values and two moments."""
    values, first, second = state[0, start:stop], state[1, start:stop], state[2, start:stop]
    own, step, shrink = gradient[start:stop], np.float32(rate), np.float32(1 - rate * decay)
    for k in range(len(own)):
        # The floors keep the moments of unused rows from becoming slow subnormal numbers.
        first[k] += np.float32(1 - _MOMENTUM) * (own[k] + np.float32(1e-20) - first[k])
        second[k] += np.float32(1 - _SQUARES) * (own[k] * own[k] + np.float32(1e-16) - second[k])
        values[k] = shrink * values[k] - step * first[k] / (np.sqrt(second[k]) + np.float32(1e-8))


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
    """Take a step of AdamW on each batch, and return the mean loss.

    Parameters
    ----------
    state : (3, parameters)
        The parameters, with the table in the form that `correlate` takes, and Adam's moments.
    positions, rows : (n, fields), (3, n)
        The inputs, and their target, half-width and weight.
    batches : (steps, size)
        The rows of each step. ``size`` is a multiple of 4.
    rates, decays : (steps, 2), (2,)
        The learning rate and the weight decay of the table, and of the layers.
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
        some, masks = positions[batch], keep[batch[0] % (len(keep) - size - len(layers)) :]
        for i, row in enumerate(batch):
            batch_rows[0, i], batch_rows[1, i] = rows[0, row], rows[1, row]
            batch_rows[2, i] = rows[2, row] / size
        correlate(state[0], carry, table)
        _forward(table, layers, some, masks, inputs, sums)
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
        _backward(layers, some, masks, inputs, sums, widths, gradient)
        _correlate_transposed(carry, gradient)
        _adam(state, gradient, 0, boundary, rates[step, 0], decays[0])
        _adam(state, gradient, boundary, len(gradient), rates[step, 1], decays[1])
    return total / len(batches)
