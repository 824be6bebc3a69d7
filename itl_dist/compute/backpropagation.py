"""Training the network of `itl_dist.compute.network`, with each step split across threads.

A step has two phases of tasks. First each micro-batch gets its gradient. Then each half of a layer,
and each field's rows of the table, adds up its gradients in a fixed order and is moved. No task
depends on the thread that does it, so any number of threads gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute import tasks
from itl_dist.compute.fused import TILE, fused_pass
from itl_dist.compute.jit import fast_jit, jit
from itl_dist.compute.lanes import WIDE, add, load_wide, multiply, multiply_add, splat_wide, store
from itl_dist.compute.matmul import matmul
from itl_dist.compute.network import BOUND, EMBEDDING, buffers, layers_of, propagate
from itl_dist.compute.optimizers import adam, muon

MICRO_BATCH = 64


class Network(NamedTuple):
    """A network in training.

    ``state`` (3, parameters) has the parameters, with the table in the form that `correlate` takes
    with ``carry``, and two moments. ``starts`` has each embedded field's first row of the table.
    """

    state: Array
    widths: Array
    carry: Array
    starts: Array


class Steps(NamedTuple):
    """What to train on, and how fast.

    ``inputs`` (n, values) are rows as `forward` takes them, and ``targets`` (3, n) has their
    target, half-width and weight. ``batches`` (steps, micro-batches, a multiple of 4) numbers
    the rows of each step. ``rates`` (steps, 3) are those of the table, of the layers and of Muon,
    and ``decays`` those of the first two. Each micro-batch reads dropout's multipliers from another
    row of ``keep`` on.
    """

    inputs: Array
    targets: Array
    batches: Array
    rates: Array
    decays: Array
    keep: Array


class Loss(NamedTuple):
    """As for `fused_pass`, which gives the loss of the outputs as coefficients of Ψ."""

    level_features: Array
    anchors: Array
    addresses: Array
    smoothing: float


class Shared(NamedTuple):
    """What one task leaves for others.

    That is the table, each layer's Wᵀ, and each micro-batch's gradients in the layers and in its
    rows' embeddings.
    """

    counters: Array
    table: Array
    transposed: Array
    gradients: Array
    embedding_gradients: Array

    @classmethod
    def of(cls, network: Network, steps: Steps) -> "Shared":
        """The state before the first step."""
        parameters, (_, count, size) = network.state[0], steps.batches.shape
        table = np.empty(len(network.carry) * EMBEDDING, np.float32)
        correlate(parameters, network.carry, table)
        layers = layers_of(parameters, network.widths)
        layers[0] = layers[0][: (len(network.starts) - 1) * EMBEDDING + 1]
        return cls(
            tasks.new_counters(),
            table,
            np.concatenate([layer[:-1].T.ravel() for layer in layers]),
            np.empty((count, len(parameters) - len(table)), np.float32),
            np.empty((count, size, len(layers[0]) - 1), np.float32),
        )


@jit
def train(network: Network, steps: Steps, loss: Loss, shared: Shared) -> None:
    """Take a step on each batch, together with any other threads that call this alike."""
    count, micro_batches, size = steps.batches.shape
    layers = layers_of(network.state[0], network.widths)
    inputs, sums = buffers(size, layers)
    transposed = _transposed_layers(shared, layers)
    halves = 2 * len(layers) - 1  # The last layer has no gate, and is one piece.
    per_step = micro_batches + halves + len(network.starts) - 1
    while True:
        step, task = divmod(tasks.take(shared.counters), per_step)
        needed = step * per_step + (micro_batches if task >= micro_batches else 0)
        if step >= count or not tasks.wait_for(shared.counters, needed):
            return
        if task < micro_batches:
            batch = steps.batches[step, task]
            keep = steps.keep[batch[0] % (len(steps.keep) - size - len(layers)) :]
            rows, embedded = steps.inputs[batch], len(network.starts) - 1
            propagate(shared.table, layers, rows, embedded, keep, inputs, sums)
            _loss_gradient(loss, steps.targets, batch, micro_batches * size, sums[-1])
            gradients = layers_of(shared.gradients[task], network.widths)
            _backward(transposed, keep, inputs, sums, gradients, shared.embedding_gradients[task])
        elif task < micro_batches + halves:
            k, half = divmod(task - micro_batches, 2)
            _move_layer(network, shared, k, half, steps.rates[step], steps.decays[1], transposed[k])
        else:
            _move_field(network, shared, steps, step, task - micro_batches - halves)
        tasks.finish(shared.counters)


@jit
def _transposed_layers(shared: Shared, layers: list[Array]) -> list[Array]:
    """Views of each Wᵀ. The first has only the embeddings' columns, as numbers need no gradient."""
    found, start = [], 0
    for k, layer in enumerate(layers):
        shape = layer.shape[1], len(layer) - 1 if k else shared.embedding_gradients.shape[2]
        found.append(shared.transposed[start : start + shape[0] * shape[1]].reshape(shape))
        start += shape[0] * shape[1]
    return found


@jit
def _loss_gradient(loss: Loss, targets: Array, batch: Array, step_rows: int, out: Array) -> None:
    """Replace a micro-batch's outputs by the gradient in them of its step's mean loss."""
    size, rank = len(batch), loss.level_features.shape[1]
    rows = np.empty((3, size))
    for i, row in enumerate(batch):
        rows[0, i], rows[1, i] = targets[0, row], targets[1, row]
        rows[2, i] = targets[2, row] / step_rows
    identity = np.eye(out.shape[1], rank, dtype=np.float32)
    latent = np.zeros((size + TILE, rank), np.float32)
    features = np.empty((0, size), np.uint16), np.empty(0, np.int64), out
    unused = np.zeros_like(identity), np.zeros(len(loss.anchors))
    psi, anchors, addresses, smoothing = loss
    fused_pass(*features, rows, identity, psi, anchors, addresses, smoothing, latent, *unused)
    for i in range(size):
        for k in range(out.shape[1]):
            out[i, k] = latent[i, k] if k < rank else 0


@jit
def _backward(
    transposed: list[Array],
    keep: Array,
    inputs: list[Array],
    sums: list[Array],
    gradients: list[Array],
    embedding_gradient: Array,
) -> None:
    """Fill both gradients, given that of the outputs in ``sums[-1]``. It overwrites the buffers."""
    for k in range(len(gradients) - 1, -1, -1):
        above, gradient, width = sums[k], gradients[k], sums[k].shape[1]
        matmul(inputs[k], 1, inputs[k].shape[1], above, gradient[:-1], False)
        for lane in range(0, width, WIDE):
            total = load_wide(above, lane)
            for i in range(1, len(above)):
                total = add(total, load_wide(above, i * width + lane))
            store(gradient, gradient.size - width + lane, total)
        below = inputs[k] if k else embedding_gradient
        matmul(above, width, 1, transposed[k], below, False)
        if k:
            _gate_gradient(sums[k - 1], keep[k - 1 :], below)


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
        scale = np.float32(1) / np.sqrt(np.float32(1) + squares / np.float32(BOUND * width))
        inner *= scale * scale / np.float32(BOUND * width)
        for k in range(width):
            above[k] = scale * (above[k] * kept[k] - inner * a[k] * gates[k])
        for k in range(width):
            b[k] = above[k] * a[k] * slopes[k]
        for k in range(width):
            a[k] = above[k] * gates[k]


@jit
def _move_layer(
    network: Network,
    shared: Shared,
    k: int,
    half: int,
    rates: Array,
    decay: float,
    transposed: Array,
) -> None:
    """Move half of a hidden layer: its W by Muon and its c by AdamW. Or the last one, by AdamW."""
    state, layers = network.state, layers_of(network.state[0], network.widths)
    layer, width, start = layers[k], network.widths[k + 1], 0
    for earlier in layers[:k]:
        start += earlier.size
    first, gradient = half * width, np.empty((len(layer), width), np.float32)
    _add_columns(shared.gradients, start + first, layer.shape[1], gradient)
    start += len(shared.table)
    if k + 1 == len(layers):
        adam(state, start, gradient.ravel(), rates[1], decay)
    else:
        momentum = layers_of(state[1], network.widths)[k]
        muon(layer[:-1], momentum[:-1], first, gradient[:-1], rates[2], 1 - rates[1] * decay)
        adam(state, start + layer.size - 2 * width + first, gradient[-1], rates[1], decay)
    for j in range(first, first + width):
        row = transposed[j]
        for i in range(len(row)):
            row[i] = layer[i, j]


@jit
def _add_columns(gradients: Array, start: int, row_step: int, out: Array) -> None:
    """The sum over micro-batches of the rows that lie ``row_step`` apart from ``start`` on."""
    rows, width = out.shape
    out[:] = 0
    for gradient in gradients:
        for i in range(rows):
            for lane in range(0, width, WIDE):
                at, term = i * width + lane, load_wide(gradient, start + i * row_step + lane)
                store(out, at, add(load_wide(out, at), term))


@jit
def _move_field(network: Network, shared: Shared, steps: Steps, step: int, field: int) -> None:
    """Move one field's rows of the table, by AdamW."""
    first, last = network.starts[field], network.starts[field + 1]
    gradient = np.zeros((last - first + 1) * EMBEDDING, np.float32)  # One row is to spare.
    shares, above = np.empty(2, np.float32), shared.embedding_gradients
    for i, number in enumerate(steps.batches[step].ravel()):
        position = steps.inputs[number, field]
        shares[1] = position - np.float32(int(position))
        shares[0] = np.float32(1) - shares[1]
        term = load_wide(above, i * above.shape[2] + field * EMBEDDING)
        for side in range(2):
            to = (int(position) - first + side) * EMBEDDING
            store(
                gradient, to, multiply_add(splat_wide(shares, side), term, load_wide(gradient, to))
            )
    carry, start = network.carry[first:last], first * EMBEDDING
    _correlate_transposed(carry, gradient)
    adam(network.state, start, gradient[:-EMBEDDING], steps.rates[step, 0], steps.decays[0])
    correlate(network.state[0, start:], carry, shared.table[start:])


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
