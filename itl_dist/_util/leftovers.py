"""Temporary files whose names say who made them, so that a later run can clear a killed one's."""

import hashlib
import os
import re
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import fsspec
import psutil

from itl_dist._util.locations import explained, filesystem, is_local

FOREIGN_SECONDS = 7 * 86_400
"""The age at which another machine's files are cleared, since its processes cannot be seen."""

_PROCESSES = "/proc/self/ns/pid"
_NAME = re.compile(r"[._]?itl-(?:staged-)?([0-9a-f]{8})-(\d{1,9})-(\d{1,12})-[0-9a-f]{8}(?:\.tmp)?")


def owner_tag() -> str:
    """A new part of a name: this machine, this process, the time, and a random number."""
    return f"{_machine()}-{os.getpid()}-{int(time.time())}-{secrets.token_hex(4)}"


def clear_leftovers(folder: str) -> None:
    """Remove what ended processes have left in a folder or under a URL, as far as is allowed."""
    fs, path = filesystem(folder)
    with suppress(OSError), explained(folder):
        for entry in fs.ls(path, detail=False):
            if is_abandoned(entry.rstrip("/").rpartition("/")[2]):
                with suppress(OSError):
                    _remove(fs, entry)


def _remove(fs: fsspec.AbstractFileSystem, path: str) -> None:
    """Remove a file, or a folder and all in it. On a disk, links are never followed."""
    if not is_local(fs):
        fs.rm(path, recursive=True)
    elif os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        os.remove(path)


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[str]:
    """A private local folder, which is removed afterwards, or else by a later run."""
    parent = parent or tempfile.gettempdir()
    clear_leftovers(parent)
    path = os.path.join(parent, f"itl-staged-{owner_tag()}")
    os.mkdir(path, 0o700)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def is_abandoned(name: str) -> bool:
    """Whether a name holds the `owner_tag` of a process that has ended."""
    if not (match := _NAME.fullmatch(name)):
        return False
    if match[1] != _machine():
        return time.time() - int(match[3]) > FOREIGN_SECONDS
    try:
        return bool(psutil.Process(int(match[2])).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _machine() -> str:
    """A hash of the host name and the PID namespace, as containers may share a host name."""
    namespace = os.stat(_PROCESSES).st_ino if os.path.exists(_PROCESSES) else 0
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:8]
