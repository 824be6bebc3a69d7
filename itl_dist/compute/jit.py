"""The compiler options that every routine shares, and the cache of compiled code."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.ccallback import CFunc

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
FAST: Any = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy"}

intrinsic: Any = numba.extending.intrinsic
"""Untyped, since callers omit the first argument of the function that it wraps."""

# The top __init__.py holds the number of the release.
_SOURCES = [Path(__file__).parents[1] / "__init__.py", *sorted(Path(__file__).parent.glob("*.py"))]
_BUILD = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]


class _FilesOfThisBuild(CompileResultCacheImpl):
    """Names cache files after the release and the sources in compute/.

    Numba only watches the file that defines a routine, and not those of the routines it calls.
    """

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{_BUILD}", abiflags)


class _OptionalCache(FunctionCache):
    """A cache whose damaged files and failed writes cost only the time to compile again."""

    _impl_class = _FilesOfThisBuild

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise an error of any class.
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # The index is written first, and may now name a file that was not.
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def _with_cache(compiled: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # Neither the install nor the home folder is writable.
        compiled._cache = _OptionalCache(function)
    return compiled


def jit(function: F) -> F:
    """Compile a routine that rounds as written and releases the interpreter lock."""
    return _with_cache(numba.njit(function, nogil=True, error_model="numpy"), function)


def fast_jit(function: F) -> F:
    """Like `jit`, but free to reorder arithmetic for the processor's vector units."""
    return _with_cache(numba.njit(function, nogil=True, **FAST), function)


def fast_callback(function: Callable[..., Any], signature: Any) -> Any:
    """Like `fast_jit`, but compiled at once, to a C function that has an ``address``."""
    callback = CFunc(function, (signature.args, signature.return_type), {}, dict(FAST))
    _with_cache(callback, function).compile()
    return callback
