"""The compiler options that every routine shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
FAST: Any = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}


intrinsic: Any = numba.extending.intrinsic
"""Untyped, since callers omit the first argument of the function that it wraps."""


def cached(decorator: Callable[..., Any], function: F, **options: Any) -> F:
    """Compile with a cache on disk, wherever Numba finds a folder that it may write to."""
    try:
        return cast(F, decorator(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return cast(F, decorator(**options)(function))


def jit(function: F) -> F:
    """Compile a routine that rounds as written and releases the interpreter lock."""
    return cached(numba.njit, function, nogil=True, error_model="numpy")


def fast_jit(function: F) -> F:
    """Like `jit`, but free to reorder arithmetic for the processor's vector units."""
    return cached(numba.njit, function, nogil=True, **FAST)
