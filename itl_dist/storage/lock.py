"""One writer at a time for a path, by way of a file beside it that exists only meanwhile."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout

from itl_dist._util.errors import StoreError
from itl_dist._util.leftovers import is_abandoned, owner_tag
from itl_dist._util.locations import explained, is_local
from itl_dist.storage import swap

WAIT_SECONDS = 120.0
LEASE_SECONDS = 60.0
"""A lock on S3 that goes this long without being renewed was left by a killed writer."""


@contextmanager
def locked(fs: Any, path: str) -> Iterator[Callable[[], None]]:
    """Hold the lock of a path, on a disk or on S3. Other storage has no way to lock.

    This gives a function to call before each write, which fails if the lock was lost.
    """
    if is_local(fs):
        with _file_lock(f"{os.path.realpath(path)}.lock"):
            yield lambda: None
    elif "s3" in fs.protocol:
        with _Lease(fs, f"{path}.lock").held() as renew:
            yield renew
    else:
        yield lambda: None


class _Taken(StoreError):
    """Another writer has the lock."""

    def __init__(self) -> None:
        super().__init__("another process is saving it: try again")


@contextmanager
def _file_lock(path: str) -> Iterator[None]:
    """The system drops this lock with its process, so a killed writer blocks nobody."""
    lock = FileLock(path, timeout=WAIT_SECONDS)
    with explained(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        while not _acquire(lock):
            lock.release()
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there `release` removes the file.
            os.remove(path)
        lock.release()


def _acquire(lock: FileLock) -> bool:
    """Wait for the lock, and say whether it counts: not if its last holder removed the file."""
    with open(lock.lock_file, "ab") as file:
        try:
            lock.acquire()
        except Timeout:
            raise _Taken from None
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(file.fileno()), os.stat(lock.lock_file))
    return False


class _Lease:
    """An object that names its holder, who keeps rewriting it. No two clocks are compared."""

    def __init__(self, fs: Any, path: str) -> None:
        self._fs, self._path, self._holder = fs, path, f"itl-{owner_tag()}".encode()
        self._renewing = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Callable[[], None]]:
        self._acquire()
        done = threading.Event()

        def keep_renewing() -> None:
            while not done.wait(LEASE_SECONDS / 6):
                with suppress(StoreError):  # The holder learns of it before its next write.
                    self._renew()

        renewer = threading.Thread(target=keep_renewing, daemon=True)
        renewer.start()
        try:
            yield self._renew
        finally:
            done.set()
            renewer.join()
            with suppress(StoreError), explained(self._path):  # If this fails, the lease runs out.
                self._renew()
                self._fs.rm_file(self._path)

    def _acquire(self) -> None:
        deadline, first_seen = time.monotonic() + WAIT_SECONDS, dict[bytes, float]()

        def is_free(content: bytes | None) -> bool:
            if content is None or is_abandoned(content.partition(b" ")[0].decode(errors="ignore")):
                return True
            now = time.monotonic()
            return now - first_seen.setdefault(content, now) > LEASE_SECONDS

        while time.monotonic() < deadline:
            with suppress(_Taken):
                return self._write_if(is_free)
            time.sleep(0.25)
        raise _Taken

    def _renew(self) -> None:
        with self._renewing:
            self._write_if(lambda content: (content or b"").startswith(self._holder))

    def _write_if(self, allowed: Callable[[bytes | None], bool]) -> None:
        def change(content: bytes | None) -> bytes:
            if not allowed(content):
                raise _Taken
            return b"%s %s" % (self._holder, uuid.uuid4().hex.encode())

        with explained(self._fs.unstrip_protocol(self._path)):
            swap.swap(self._fs, self._path, change)
