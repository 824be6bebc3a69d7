"""The AdamW and Muon optimizers, each as one step with weight decay."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.compute.jit import fast_jit
from itl_dist.compute.matmul import matmul, times

MOMENTUM, _SECOND_MOMENT = 0.9, 0.99
MATRIX_MOMENTUM = 0.95
_FLOOR = 1e-20
"""Added to gradients, this keeps the moments of unused weights from becoming slow subnormals."""
_QUINTIC = 3.4445, -4.7750, 2.0315
"""An odd polynomial that is steep at 0 and stays near 1 up to 1.2, from Jordan et al.'s Muon."""
_ITERATIONS = 3


@fast_jit
def adam(state: Array, start: int, grad: Array, rate: float, decay: float) -> None:
    """One AdamW step on ``state`` (3, parameters), values and two moments, from ``start`` on."""
    values, first, second = state[0, start:], state[1, start:], state[2, start:]
    step, shrink = np.float32(rate), np.float32(1 - rate * decay)
    for k in range(len(grad)):
        first[k] += np.float32(1 - MOMENTUM) * (grad[k] + np.float32(_FLOOR) - first[k])
        second[k] += np.float32(1 - _SECOND_MOMENT) * (
            grad[k] * grad[k] + np.float32(1e-16) - second[k]
        )
        values[k] = shrink * values[k] - step * first[k] / (np.sqrt(second[k]) + np.float32(1e-8))


@fast_jit
def muon(
    values: Array, momentum: Array, start: int, gradient: Array, rate: float, shrink: float
) -> None:
    """One Muon step on the columns of a W from ``start`` on, by about ``rate`` in each weight.

    The momentum is orthogonalized, so the step has the same size along each singular vector.
    ``gradient`` has just those columns, and is overwritten.
    """
    rows, width = gradient.shape
    step, lag = np.float32(rate * max(rows, width) ** 0.5), np.float32(1 - MATRIX_MOMENTUM)
    for i in range(rows):
        mean, grad = momentum[i, start:], gradient[i]
        for k in range(width):
            mean[k] += lag * (grad[k] + np.float32(_FLOOR) - mean[k])
            grad[k] = mean[k] + lag * (grad[k] - mean[k])
    direction = orthogonalized(gradient)
    for i in range(rows):
        row, move = values[i, start:], direction[i]
        for k in range(width):
            row[k] = np.float32(shrink) * row[k] - step * move[k]


@fast_jit
def orthogonalized(x: Array) -> Array:
    """For x = U S Vᵀ, roughly U Vᵀ, by Newton-Schulz steps. Tiny singular values stay small."""
    size = x.shape[1]
    x = x * np.float32(_inverse_norm(x))
    for iteration in range(_ITERATIONS):
        gram = np.empty((size, size), np.float32)
        matmul(x, 1, size, x, gram, False)
        factor = times(gram, gram)
        # The norm of (xᵀx)² bounds the largest singular value far more closely than that of x.
        scale = _inverse_norm(factor) ** 0.25 if iteration == 0 else 1.0
        cubic, quintic = np.float32(_QUINTIC[1] * scale**3), np.float32(_QUINTIC[2] * scale**5)
        for i in range(size):
            for k in range(size):
                factor[i, k] = cubic * gram[i, k] + quintic * factor[i, k]
            factor[i, i] += _QUINTIC[0] * scale
        x = times(x, factor)
    return x


@fast_jit
def _inverse_norm(x: Array) -> float:
    """1 over the Frobenius norm, or 0 for a matrix that is nearly 0."""
    squares, flat = np.float32(0), x.ravel()
    for k in range(len(flat)):
        squares += flat[k] * flat[k]
    return float(squares**-0.5) if squares > 1e-24 else 0.0
