"""Running a function over many items on this process's threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")


def thread_count(n_jobs: int | None) -> int:
    """``n_jobs`` if it is positive, else every core that this process may use, within its quota."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from dask import system  # Dask is slow to import.

    return int(system.CPU_COUNT)


def ordered_map(function: Callable[[S], T], items: Iterable[S], threads: int) -> Iterator[T]:
    """`map` on several threads, never more than a few results ahead of its reader."""
    items = list(items)
    if threads == 1 or len(items) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[T]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) >= 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
