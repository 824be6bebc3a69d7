"""Pointwise losses, and how the fused pass calls them.

A loss is a plain function of scalars, ``loss(h, y, width, level, smoothing)``, that returns
its value and its derivative in ``h``. ``width`` is the half-width of the cell that a discrete
target stands for, and zero otherwise. Losses never see the inputs.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from itl_dist.compiled.fused import TILE
from itl_dist.compiled.jit import FAST, cached

Loss = Callable[[float, float, float, float, float], tuple[float, float]]

pointwise = register_jitable(inline="always", **FAST)
"""Marks a loss, or a scalar function that a loss calls. It stays callable from Python."""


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
def crossing(
    slope: float, y: float, width: float, level: float, smoothing: float
) -> tuple[float, float]:
    """ψ₊(-∂h/∂θ), the penalty on a curve that falls."""
    value, derivative = positive_part(-slope, smoothing)
    return value, -derivative


def address(loss: Loss, dtype: np.dtype) -> int:
    """Where this process keeps the compiled form of ``loss`` for a tile of ``dtype`` values."""
    return int(_compile(loss, dtype.name).address)


@functools.cache
def _compile(loss: Loss, dtype: str) -> Any:
    def tile_loss(h_: Any, rows_: Any, anchors_: Any, pull_: Any, m: int, kappa: float) -> float:
        """Sum the weighted loss, and overwrite h with its weighted derivative."""
        h, rows = numba.carray(h_, (m, TILE)), numba.carray(rows_, (3, TILE))
        anchors, pull = numba.carray(anchors_, (m, 3)), numba.carray(pull_, m)
        total = 0.0
        for j in range(m):
            level, mass, bias = anchors[j, 0], anchors[j, 1], anchors[j, 2]
            anchor_pull = 0.0
            for i in range(TILE):
                value, derivative = loss(h[j, i] + bias, rows[0, i], rows[1, i], level, kappa)
                total += mass * rows[2, i] * value
                anchor_pull += mass * rows[2, i] * derivative
                h[j, i] = mass * rows[2, i] * derivative
            pull[j] += anchor_pull
        return total

    # Numba names cache files after the function, and would not notice an edit to the loss.
    source = inspect.getsource(inspect.getmodule(loss) or loss).encode()
    tile_loss.__qualname__ = f"{loss.__name__}_{dtype}_{hashlib.sha256(source).hexdigest()[:8]}"
    doubles = types.CPointer(types.float64)
    values = types.CPointer(getattr(types, dtype))
    signature = types.float64(values, doubles, doubles, doubles, types.intp, types.float64)
    return cached(functools.partial(numba.cfunc, signature), tile_loss, **FAST)
