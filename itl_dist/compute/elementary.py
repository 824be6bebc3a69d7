"""exp and log in forms that vectorise in float32, which the C library's do not."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from itl_dist.compute.jit import FAST, intrinsic

_EXP_TERMS = tuple(np.float32(1 / math.factorial(k)) for k in range(6, -1, -1))
_ATANH_TERMS = tuple(np.float32(2 / k) for k in range(13, 0, -2))


def decay(x: float) -> float:
    """exp(-x) for x ≥ 0. In float32 it stays at exp(-50), to avoid slow subnormal products."""
    return math.exp(-x)


def log1p(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    return math.log1p(x)


@intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(types.float32))

    return types.float32(types.int32), emit


@overload(decay, jit_options=FAST, strict=False)
def _decay(x: Any) -> Callable[[Any], Any]:
    def single(x: Any) -> Any:
        """2^k exp(f) with |f| ≤ ln(2) / 2, where seven Taylor terms are exact to rounding."""
        power = -min(x, np.float32(50))
        k = np.floor(power * np.float32(1.4426950408889634) + np.float32(0.5))
        f = power - k * np.float32(0.6931471805599453)
        a, b, c, d, e, g, h = _EXP_TERMS
        series = h + f * (g + f * (e + f * (d + f * (c + f * (b + f * a)))))
        return series * _from_bits((np.int32(k) + 127) << 23)

    return single if x == types.float32 else decay


@overload(log1p, jit_options=FAST, strict=False)
def _log1p(x: Any) -> Callable[[Any], Any]:
    def single(x: Any) -> Any:
        """2 atanh(t) with t = x / (2 + x) ≤ 1 / 3, by seven terms of its series."""
        t = x / (np.float32(2) + x)
        a, b, c, d, e, g, h = _ATANH_TERMS
        s = t * t
        return t * (h + s * (g + s * (e + s * (d + s * (c + s * (b + s * a))))))

    return single if x == types.float32 else log1p
