"""L-BFGS with one evaluation for each trial point, and a state that can be stored.

SciPy's solver hides its state, which rules out exact resumption, and its bookkeeping for
half a million coefficients costs more than a pass over the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from scipy.linalg import get_blas_funcs

from itl_dist._util.records import Array, record

Function = Callable[[Array], tuple[float, Array]]
Stop = Literal["converged", "max_iter", "time_budget", "line_search_failed", "not_finite"]

MEMORY = 8
WINDOW = 3
_TRIALS = 20


@record("curvature_pair")
class Pair:
    """A step, the change of gradient over it, and their inner product."""

    step: Annotated[Array, "parameter"]
    change: Annotated[Array, "parameter"]
    inner: float


@record("lbfgs_state")
class State:
    """The current point, and all that the next iteration needs."""

    x: Annotated[Array, "parameter"]
    gradient: Annotated[Array, "parameter"]
    values: tuple[float, ...]
    scale: float
    pairs: tuple[Pair, ...] = ()
    evaluations: int = 1
    stop: Stop | None = None

    @classmethod
    def at(cls, function: Function, x: Array, scale: float) -> "State":
        """Start from ``x``, with ``scale`` as the guess at the inverse curvature."""
        value, gradient = function(x)
        return cls(x, gradient, (value,), scale, stop=None if np.isfinite(value) else "not_finite")


def iterate(function: Function, state: State, tol: float, max_iter: int) -> Iterator[State]:
    """Yield the state after each iteration, until one says why it stopped.

    The solver has converged when the last few iterations each gained, on average, less than
    ``tol`` times the value.
    """
    while state.stop is None:
        state = _step(function, state)
        if state.stop == "line_search_failed" and state.pairs:
            # Rounding can spoil the remembered curvature, so the plain gradient gets a try.
            state = _step(function, replace(state, pairs=(), stop=None))
        values = state.values
        if state.stop is None and len(values) > WINDOW:
            gain = (values[-1 - WINDOW] - values[-1]) / WINDOW
            state = replace(state, stop="converged" if gain <= tol * abs(values[-1]) else None)
        if state.stop is None and len(values) > max_iter:
            state = replace(state, stop="max_iter")
        yield state


def _step(function: Function, state: State) -> State:
    direction = _direction(state)
    value, slope = state.values[-1], float(state.gradient @ direction)
    noise = 4 * np.finfo(state.x.dtype).eps * max(abs(value), 1e-12)
    length, jitter, evaluations = 1.0, 0.0, state.evaluations
    for _ in range(_TRIALS):
        if -slope * length <= noise:  # Any further gain would be lost in rounding.
            if -slope <= max(noise, 1e-2 * abs(value), 30 * jitter):
                return replace(state, evaluations=evaluations, stop="converged")
            return replace(state, evaluations=evaluations, stop="line_search_failed")
        step = length * direction
        x = state.x + step
        trial, gradient = function(x)
        evaluations += 1
        if trial <= value + 1e-4 * length * slope:
            break
        if length < 1e-3 and np.isfinite(trial):  # So short a step shows the value's rounding.
            jitter = max(jitter, abs(trial - value))
        # Go to the lowest point of the parabola through what is known, within safe limits.
        excess = trial - value - length * slope
        length *= min(max(-length * slope / (2 * excess), 0.05), 0.5) if excess < np.inf else 0.05
    else:
        return replace(state, evaluations=evaluations, stop="line_search_failed")
    change = gradient - state.gradient
    inner, size = float(step @ change), float(change @ change)
    pairs, scale = state.pairs, 4 * state.scale * length  # With no curvature, go further.
    if inner > 1e-6 * -slope * length and size > 0:
        pairs, scale = (*pairs[1 - MEMORY :], Pair(step, change, inner)), inner / size
    return State(x, gradient, (*state.values, trial), scale, pairs, evaluations)


def _direction(state: State) -> Array:
    """The two-loop recursion."""
    direction = -state.gradient
    axpy = get_blas_funcs("axpy", (direction,))
    shares = []
    for pair in reversed(state.pairs):
        shares.append(float(pair.step @ direction) / pair.inner)
        direction = axpy(pair.change, direction, a=-shares[-1])
    direction *= state.scale
    for pair in state.pairs:
        amount = shares.pop() - float(pair.change @ direction) / pair.inner
        direction = axpy(pair.step, direction, a=amount)
    return direction
