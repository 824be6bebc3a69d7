"""Write a file whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import fsspec

from itl_dist._util.leftovers import owner_tag
from itl_dist._util.locations import is_local

DRAFT_NAME = re.compile(r"\.itl-[0-9a-f-]{20,40}\.tmp")


def draft_path(folder: str) -> str:
    """A new path in a folder, hidden from listings of data, whose name matches `DRAFT_NAME`."""
    return f"{folder}/.itl-{owner_tag()}.tmp"


@contextmanager
def atomic_file(path: str, draft: str) -> Iterator[IO[bytes]]:
    """A local file ``draft``, which replaces ``path`` once all of it is on the disk.

    fsspec's transactions draft in the temporary folder, from which a move may not be atomic.
    """
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            os.remove(draft)


def write_atomically(fs: fsspec.AbstractFileSystem, path: str, data: bytes, draft: str) -> None:
    """Write bytes to any file system. An upload is atomic as it is, and needs no ``draft``."""
    if is_local(fs):
        with atomic_file(path, draft) as file:
            file.write(data)
    else:
        fs.pipe_file(path, data)
