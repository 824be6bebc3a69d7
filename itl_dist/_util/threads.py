"""Running a function over many items on this process's threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Self, TypeVar

S = TypeVar("S")
T = TypeVar("T")

_running: dict[object, int] = {}


def thread_count(n_jobs: int | None) -> int:
    """``n_jobs`` if it is positive, else every core that this process may use, within its quota."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from dask import system  # Dask is slow to import.

    return int(system.CPU_COUNT)


def ordered_map(function: Callable[[S], T], items: Iterable[S], threads: int) -> Iterator[T]:
    """`map` on several threads, never more than a few results ahead of its reader.

    They see the caller's context variables, such as the Prefect run that they log to.
    """
    items = list(items)
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def together(function: Callable[[], None], threads: int, stop: Callable[[], None]) -> None:
    """Call ``function`` on so many threads at once. If one fails, ``stop`` must end the others."""

    def call(_: int) -> None:
        try:
            function()
        except BaseException:
            stop()
            raise

    deque(ordered_map(call, range(threads), threads), 0)


@contextmanager
def sharing_threads(jobs: int) -> Iterator[None]:
    """Count so many jobs among those that run in this process, for `fair_share`."""
    _running[key := object()] = jobs
    try:
        yield
    finally:
        del _running[key]


def fair_share(threads: int) -> int:
    """The threads for one of the running jobs. Threads that spin must not outnumber the cores."""
    return max(threads // max(sum(_running.copy().values()), 1), 1)


class Background:
    """Runs work beside the calling thread, or with one of ``threads``, once its result is needed.

    Leaving the context waits for work that has begun, whose next `check` ends it.
    """

    def __init__(self, threads: int) -> None:
        self.threads, self.runs_at_once = threads, threads > 1
        self._pool, self._left = ThreadPoolExecutor(1), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._left.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, work: Callable[[], T]) -> Callable[[], T]:
        """The function that waits for the work's result."""
        if not self.runs_at_once:
            return cache(work)
        return self._pool.submit(copy_context().run, work).result

    def check(self) -> None:
        """Raise if nobody waits for the result any more."""
        if self._left.is_set():
            raise CancelledError
