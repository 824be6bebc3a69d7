"""Which worker runs which job, and on how many threads."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Slot:
    """Where a job runs, and the threads that it may use."""

    address: str
    threads: int


class Placement:
    """The jobs in flight on each worker, from all of the driver's threads."""

    def __init__(self) -> None:
        self._slots: set[Slot] = set()
        self._lock = threading.Lock()

    def take(self, threads: Mapping[str, int], count: int, idle: bool) -> list[Slot]:
        """Slots for as many of ``count`` jobs as there are free threads, the freest worker first.

        If none is free, a caller that is ``idle`` shares the workers with the jobs in flight, so
        that it never waits for another caller's long job. A job gets its worker's threads divided
        by the jobs there, or more if they would go unused.
        """
        with self._lock:
            jobs = Counter(slot.address for slot in self._slots)
            free = Counter(threads)
            for slot in self._slots:
                free[slot.address] -= slot.threads
            room = free = +free
            if idle and not room:
                least_busy = max(threads, key=lambda name: threads[name] / (jobs[name] + 1))
                room = (Counter(threads) - jobs) or Counter([least_busy])
            new: Counter[str] = Counter()
            for _ in range(min(count, room.total())):
                new[max(room, key=lambda name: room[name] / (new[name] + 1))] += 1
            slots = [
                Slot(
                    name, max(threads[name] // (jobs[name] + new[name]), free[name] // new[name], 1)
                )
                for name in new.elements()
            ]
            self._slots.update(slots)
            return slots

    def free(self, slot: Slot) -> None:
        """Note that a job has ended."""
        with self._lock:
            self._slots.remove(slot)
