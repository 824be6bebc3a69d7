"""Replace one small file atomically, and only if nobody else has since it was read."""

import errno
import os
import random
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from filelock import FileLock
from fsspec.implementations.local import LocalFileSystem

from itl_dist._util.atomic import write_atomically
from itl_dist._util.errors import StoreError

Change = Callable[[bytes | None], bytes]

_ATTEMPTS = 30
_LOCK_SECONDS = 120


def check_swappable(fs: Any) -> None:
    """Refuse storage on which two writers could both believe that they had won."""
    if not isinstance(fs, LocalFileSystem) and "s3" not in fs.protocol:
        raise StoreError("a registry must be on a disk or on S3, which can switch it atomically")


def read(fs: Any, path: str) -> bytes | None:
    """The file's bytes, if it exists."""
    try:
        return bytes(fs.cat_file(path))
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def write(fs: Any, path: str, data: bytes) -> None:
    """Write a file whole or not at all."""
    write_atomically(fs, path, data, f"{path}.draft")


def swap(fs: Any, path: str, change: Change) -> None:
    """Apply ``change`` to the file's bytes. It is called again if another writer came first."""
    check_swappable(fs)
    if isinstance(fs, LocalFileSystem):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # The system drops this lock with its process, so a kill leaves nothing to clean up.
        with FileLock(f"{path}.lock", timeout=_LOCK_SECONDS):
            write(fs, path, change(read(fs, path)))
        return
    for attempt in range(_ATTEMPTS):
        # The tag is read first: if the bytes are newer than it, the write is refused.
        tag = _tag(fs, path)
        data = change(read(fs, path))
        try:
            fs.pipe_file(path, data, **({"IfMatch": tag} if tag else {"mode": "create"}))
            return
        except OSError as error:
            # Servers disagree on the error for a lost race, so look at what happened.
            if read(fs, path) == data:
                return
            if _tag(fs, path) == tag and not _is_conflict(error):
                raise
        time.sleep(random.uniform(0, 0.05 * (attempt + 1)))
    raise StoreError(f"other writers kept changing {path}: try again")


def _is_conflict(error: OSError) -> bool:
    """Whether S3 met another write, which may since have failed or been removed."""
    reply = getattr(error.__cause__, "response", {})
    status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    lost = HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED
    return status in lost or error.errno == errno.EBUSY


def _tag(fs: Any, path: str) -> str | None:
    try:
        return str(fs.info(path, refresh=True)["ETag"])
    except FileNotFoundError:
        return None
