"""The network against plain NumPy, and its gradient against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from itl_dist._util.threads import together
from itl_dist.compute import backpropagation, network, optimizers, tasks
from itl_dist.model import losses
from itl_dist.model.tasks.expectile import asymmetric_square

WIDTHS = np.array([48, 16, 32, 16])
CARRY = np.array([0, 0.8, 0.8, 0.8, 0, 0, 0, 0, 0], np.float32)
SIZE = 16 * len(CARRY) + 49 * 32 + 17 * 64 + 33 * 16


def oracle(parameters, positions, keep=None):
    table, rest = np.split(parameters.astype(float), [16 * len(CARRY)])
    positions, numbers = positions[:, :2], np.pad(positions[:, 2:], [(0, 0), (0, 13)])
    table, row = table.reshape(-1, 16), positions.astype(int)
    share = (positions - row)[..., None]
    x = ((1 - share) * table[row] + share * table[row + 1]).reshape(len(row), -1)
    x = np.c_[x, numbers]
    for k, width in enumerate([*(2 * WIDTHS[1:-1]), WIDTHS[-1]]):
        layer, rest = np.split(rest, [(x.shape[1] + 1) * width])
        x = np.c_[x, np.ones(len(x))] @ layer.reshape(-1, width)
        if len(rest):
            a, b = np.hsplit(x, 2)
            u = a * b * (0.5 + 0.5 * b / np.sqrt(b**2 + 4))
            x = u / np.sqrt(1 + (u**2).mean(axis=1, keepdims=True) / 32)
            x = x if keep is None else x * keep[k : k + len(x), : x.shape[1]]
    return x


def inputs(rows):
    rng = np.random.default_rng(0)
    positions = np.c_[rng.uniform(0, 3, rows), rng.integers(5, 8, rows), rng.normal(size=(rows, 3))]
    positions = positions.astype(np.float32)
    return rng.normal(0, 0.4, SIZE).astype(np.float32), positions


@pytest.mark.parametrize("rows", [0, 1, 7, 300])
def test_the_forward_pass_matches_numpy_and_ignores_the_batch(rows):
    parameters, positions = inputs(rows)
    found = network.forward(parameters, WIDTHS, positions, 2)
    assert found.shape == (rows, 16)
    if rows:
        assert_allclose(found, oracle(parameters, positions), atol=2e-4)
        assert_array_equal(network.forward(parameters, WIDTHS, positions[-1:], 2), found[-1:])


def test_values_are_placed_between_their_knots():
    X = np.array([[-5, 0], [0.5, 1], [4, 7], [np.inf, np.nan], [np.nan, 0]])
    knots = np.array([0, 1, 5, np.nan, 0, 1, np.nan])
    found = network.table_positions(X, np.array([0, 1]), np.array([0, 4, 7]), knots)
    assert found.tolist() == [[0, 4], [0.5, 5], [1.75, 5], [2, 6], [3, 4]]


def training(batches, rates=0.0):
    """The arguments of `train`, on twelve rows with a squared loss."""
    (free, positions), rng = inputs(12), np.random.default_rng(1)
    psi, y, weight = rng.normal(size=(3, 8)), rng.normal(size=12), rng.uniform(0.5, 2, 12)
    anchors = np.c_[[0.2, 0.5, 0.9], [0.3, 0.3, 0.4], np.zeros(3)]
    keep = (rng.random((24, 32)) > 0.2).astype(np.float32)
    state = np.vstack([free, np.zeros((2, SIZE), np.float32)])
    trained = backpropagation.Network(state, WIDTHS, CARRY, np.array([0, 5, 8]))
    targets, rates = np.array([y, 0 * y, weight]), np.full((len(batches), 3), rates)
    steps = backpropagation.Steps(positions, targets, batches, rates, np.zeros(2), keep)
    addresses = np.array([losses.address(asymmetric_square, state.dtype)], np.intp)
    loss = backpropagation.Loss(psi.astype(np.float32), anchors, addresses, 0.1)
    return trained, steps, loss, backpropagation.Shared.of(trained, steps)


@pytest.mark.parametrize("micro_batches", [1, 3])
def test_the_gradient_matches_finite_differences(micro_batches):
    arguments = training(np.arange(12).reshape(1, micro_batches, -1))
    (state, *_), steps, (psi, anchors, *_), _ = arguments
    free, (y, _, weight), rng = state[0].copy(), steps.targets, np.random.default_rng(2)

    def loss(free):
        table = free[: 16 * len(CARRY)].reshape(-1, 16) * np.sqrt(1 - CARRY**2.0)[:, None]
        for r in range(1, len(table)):
            table[r] += CARRY[r] * table[r - 1]
        h = (
            oracle(np.r_[table.ravel(), free[table.size :]], steps.inputs, steps.keep)[:, :8]
            @ psi.T
        )
        side = np.abs(anchors[:, 0] - (y[:, None] < h))
        return weight @ (side * (h - y[:, None]) ** 2) @ anchors[:, 1] / 12

    backpropagation.train(*arguments)
    gradient = state[1] / (1 - optimizers.MOMENTUM)  # The first moment, after one step.
    for hidden in (slice(144, 144 + 48 * 32), slice(1712, 1712 + 16 * 64)):
        gradient[hidden] = state[1, hidden] / (1 - optimizers.MATRIX_MOMENTUM)
    for span in (slice(0, 144), slice(144, 1712), slice(1712, None)):
        step = np.zeros(SIZE)
        step[span] = 1e-6 * rng.normal(size=SIZE)[span]
        change = (loss(free + step) - loss(free - step)) / 2
        assert gradient @ step == pytest.approx(change, rel=2e-3)


def test_any_threads_take_the_same_steps_as_one_does_one_at_a_time():
    batches = np.random.default_rng(0).integers(12, size=(200, 4, 4))
    one, steps, loss, _ = training(batches, 0.01)
    for k in range(len(batches)):  # Each starts from the state alone, and not from what is shared.
        step = steps._replace(batches=batches[k : k + 1])
        backpropagation.train(one, step, loss, backpropagation.Shared.of(one, step))
    assert np.abs(one.state[0] - inputs(12)[0]).mean() > 0.01
    for threads in (1, 2, 7):
        arguments = training(batches, 0.01)
        together(lambda arguments=arguments: backpropagation.train(*arguments), threads, print)
        assert_array_equal(arguments[0].state, one.state)


def test_a_thread_that_fails_in_a_task_leaves_no_other_waiting():
    arguments = training(np.zeros((50, 2, 4), int))
    counters, turns = arguments[-1].counters, iter(range(3))
    tasks.take(counters)  # Never finished.

    def work():
        if next(turns) == 2:
            raise MemoryError
        backpropagation.train(*arguments)

    with pytest.raises(MemoryError):
        together(work, 3, lambda: tasks.abandon(counters))
