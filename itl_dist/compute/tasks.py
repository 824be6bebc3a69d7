"""Numbered tasks that any number of threads share inside compiled code.

Each thread takes the next number, waits until the tasks that it needs are done, and does it. So a
thread may join at any time, and no task waits for a particular thread.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from itl_dist._util.records import Array
from itl_dist.compute.jit import intrinsic, jit

_TAKEN, _DONE, _ABANDONED = 0, 16, 17  # Taking and finishing write to separate cache lines.
_POLLS = 50_000
"""Tasks are short, so a thread polls for some tens of microseconds before it first sleeps."""
_SLEEP_MICROSECONDS = 50


def new_counters() -> Array:
    """The shared state of one series of tasks."""
    return np.zeros(_ABANDONED + 1, np.int64)


def abandon(counters: Array) -> None:
    """Make every thread stop at its next task, as it must when one has failed."""
    counters[_ABANDONED] = 1


@jit
def take(counters: Array) -> int:
    """The number of a task that no other thread has."""
    return int(_increment(counters, _TAKEN))


@jit
def finish(counters: Array) -> None:
    """Count a task as done, and let other threads see what it wrote."""
    _increment(counters, _DONE)


@jit
def wait_for(counters: Array, count: int) -> bool:
    """Wait until ``count`` tasks are done. False if the series was abandoned."""
    polls = 0
    while _read(counters, _DONE) < count and not _read(counters, _ABANDONED):
        polls += 1
        if polls > _POLLS:
            _sleep()
    return not _read(counters, _ABANDONED)


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def _increment(_: Any, counters: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _counter(context, builder, signature, arguments)
        return builder.atomic_rmw("add", pointer, ir.IntType(64)(1), "acq_rel")

    return types.int64(counters, types.intp), emit


@intrinsic
def _read(_: Any, counters: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, types.intp), emit


@intrinsic
def _sleep(_: Any) -> Any:
    """Time out on a held lock. Python's locks are portable, and need no interpreter lock."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def call(name: str, result: Any, *values: Any) -> Any:
            prototype = ir.FunctionType(result, [value.type for value in values])
            function = cgutils.get_or_insert_function(builder.module, prototype, f"PyThread_{name}")
            return builder.call(function, values)

        lock, flag = call("allocate_lock", cgutils.voidptr_t), ir.IntType(32)
        for microseconds in (0, _SLEEP_MICROSECONDS):
            call("acquire_lock_timed", flag, lock, ir.IntType(64)(microseconds), flag(0))
        call("release_lock", ir.VoidType(), lock)
        call("free_lock", ir.VoidType(), lock)

    return types.void(), emit
