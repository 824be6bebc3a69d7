"""Pointwise losses, and how the fused pass calls them.

A loss is a plain function of scalars, ``loss(h, y, width, level, smoothing)``, that returns
its value and its derivative in ``h``. ``width`` is the half-width of the cell that a discrete
target stands for, and zero otherwise. Losses never see the inputs. A `JointLoss` is one that is no
sum over the anchors.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from itl_dist._util.records import Array
from itl_dist.compute.elementary import decay, log1p
from itl_dist.compute.fused import TILE
from itl_dist.compute.jit import FAST, F, fast_callback


@dataclass(frozen=True)
class JointLoss:
    """A loss of a row's values at all anchors, to which adding one constant makes no difference.

    ``tile(h, rows, anchors, bias_gradient)`` has the arguments of `fused_pass`, for one tile. It
    returns the weighted loss, overwrites h (m, TILE) with its derivative, and adds to the gradient.
    """

    tile: Callable[[Array, Array, Array, Array], float]


Loss = Callable[[float, float, float, float, float], tuple[float, float]] | JointLoss

_inline = register_jitable(inline="always", **FAST)
_POINTWISE: set[Callable[..., Any]] = set()
_LOSS: Any = None  # Each compiled copy of the tile loss has a different one.


def pointwise(function: F) -> F:
    """Mark a loss, or a scalar function that a loss calls. It stays callable from Python.

    Write ``1.0`` for ``1``: an integer makes Numba compute in float64, at half the speed.
    """
    _POINTWISE.add(_inline(function))
    return function


@pointwise
def positive_part(x: float, smoothing: float) -> tuple[float, float]:
    """ψ₊(x) and its derivative: 0 up to 0, then x² / 2κ up to κ, then x - κ / 2."""
    slope = min(max(x / smoothing, 0.0), 1.0)
    return slope * (x - 0.5 * smoothing * slope), slope


@pointwise
def absolute_value(x: float, smoothing: float) -> tuple[float, float]:
    """ψ₁(x) and its derivative: x² / 2κ within κ of 0, and |x| - κ / 2 beyond."""
    slope = min(max(x / smoothing, -1.0), 1.0)
    return slope * (x - 0.5 * smoothing * slope), slope


@pointwise
def softplus(x: float) -> tuple[float, float]:
    """log(1 + exp(x)) and its derivative."""
    small = decay(abs(x))
    return max(x, 0.0) + log1p(small), (small if x < 0 else 1.0) / (1.0 + small)


@pointwise
def crossing(
    slope: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """ψ₊(-∂h/∂θ), the penalty on a curve that falls."""
    value, derivative = positive_part(-slope, smoothing)
    return value, -derivative


def address(loss: Loss, dtype: np.dtype) -> int:
    """Where this process keeps the compiled form of ``loss`` for a tile of ``dtype`` values."""
    return int(_compile(loss, dtype.name).address)


def _in_precision(function: Any, real: type[np.floating]) -> Any:
    """A copy of a pointwise function, and of those it calls, with float literals of type ``real``.

    Numba reads ``0.5`` as float64, which would widen a float32 formula and halve its lanes.
    """
    code, scope = function.__code__, dict(function.__globals__)
    for name in code.co_names:
        if inspect.isfunction(scope.get(name)) and scope[name] in _POINTWISE:
            scope[name] = _in_precision(scope[name], real)
    constants = tuple(real(it) if isinstance(it, float) else it for it in code.co_consts)
    code = code.replace(co_consts=constants)
    return _inline(FunctionType(code, scope, None, function.__defaults__, function.__closure__))


@functools.cache
def _compile(loss: Loss, dtype: str) -> Any:
    real = np.dtype(dtype).type

    def tile_loss(
        h_: Any, rows_: Any, anchors_: Any, gradient_: Any, m: int, kappa: float
    ) -> float:
        """Sum the weighted loss, and overwrite h with its weighted derivative."""
        h, rows = numba.carray(h_, (m, TILE)), numba.carray(rows_, (3, TILE))
        anchors, bias_gradient = numba.carray(anchors_, (m, 3)), numba.carray(gradient_, m)
        total, smoothing = 0.0, real(kappa)
        for j in range(m):
            level, mass, bias = real(anchors[j, 0]), real(anchors[j, 1]), real(anchors[j, 2])
            anchor_total = anchor_gradient = real(0)
            for i in range(TILE):
                y, width, weight = rows[0, i], rows[1, i], rows[2, i]
                value, derivative = _LOSS(h[j, i] + bias, y, width, level, smoothing)
                anchor_total += weight * real(value)
                anchor_gradient += weight * real(derivative)
                h[j, i] = mass * (weight * real(derivative))
            total += anchors[j, 1] * anchor_total
            bias_gradient[j] += anchors[j, 1] * anchor_gradient
        return total

    def joint_tile_loss(
        h_: Any, rows_: Any, anchors_: Any, gradient_: Any, m: int, kappa: float
    ) -> Any:
        h, rows = numba.carray(h_, (m, TILE)), numba.carray(rows_, (3, TILE))
        return _LOSS(h, rows, numba.carray(anchors_, (m, 3)), numba.carray(gradient_, m))

    caller: Any = tile_loss
    function: Any = loss
    if isinstance(loss, JointLoss):
        caller, function = joint_tile_loss, loss.tile
    # The loss enters as a global, since Numba keys its cache on a closure's pickled contents.
    scope = globals() | {"_LOSS": _in_precision(function, real)}
    bound = FunctionType(caller.__code__, scope, closure=caller.__closure__)
    # Numba names cache files after the function, and would not notice an edit to the loss.
    source = inspect.getsource(inspect.getmodule(function) or function).encode()
    bound.__qualname__ = f"{function.__name__}_{dtype}_{hashlib.sha256(source).hexdigest()[:8]}"
    doubles = types.CPointer(types.float64)
    values = types.CPointer(getattr(types, dtype))
    signature = types.float64(values, values, doubles, doubles, types.intp, types.float64)
    return fast_callback(bound, signature)
