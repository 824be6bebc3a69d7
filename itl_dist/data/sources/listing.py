"""The files behind a path, a folder or a glob, frozen as they were when they were listed."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, TypeVar
from urllib.parse import unquote

import fsspec

from itl_dist._util.errors import InputError
from itl_dist._util.locations import Location, explained, filesystem, is_local

T = TypeVar("T")

_WILDCARD = re.compile(r"[*?\[]")
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "Last-Modified", "created")
_NO_VALUE = "", "__HIVE_DEFAULT_PARTITION__", "NULL"


@dataclass(frozen=True)
class File:
    """One version of a file, which any process can read.

    ``path`` lies in the file system of the URL ``origin``. ``keys`` holds the name and value of
    each ``name=value`` folder between the listed place and the file. ``stamp`` changes when the
    file is rewritten. Delta and Iceberg never rewrite a file, so theirs have none.
    """

    origin: str
    path: str
    size: int
    stamp: str | None
    keys: tuple[tuple[str, str | None], ...] = ()

    @property
    def name(self) -> str:
        """The absolute path or URL."""
        fs, _ = filesystem(self.origin)
        return self.path if is_local(fs) else str(fs.unstrip_protocol(self.path))

    @property
    def extensions(self) -> set[str]:
        """The last two, in lower case, as in ``csv`` and ``gz``."""
        return set(self.path.rpartition("/")[2].lower().split(".")[1:][-2:])

    def open(self, **options: Any) -> IO[bytes]:
        """The file, opened in binary with fsspec's ``options``. Use it inside `guarded`."""
        fs, _ = filesystem(self.origin)
        handle: IO[bytes] = fs.open(self.path, "rb", **options)
        return handle

    def content(self) -> bytes:
        """All of the file's bytes."""
        return self.guarded(lambda: bytes(filesystem(self.origin)[0].cat_file(self.path)))

    def guarded(self, read: Callable[[], T]) -> T:
        """The result of ``read``. Refuses it if the file has changed since it was listed."""
        with explained(self.name):
            try:
                result = read()
            except Exception:
                # A file that changed can fail in any way, so a change is reported first.
                with suppress(OSError), explained(self.name):
                    self._check()
                raise
            if self.stamp is not None:
                self._check()
            return result

    def _check(self) -> None:
        fs, _ = filesystem(self.origin)
        try:
            size, stamp = _version(fs.info(self.path))
        except FileNotFoundError:
            raise InputError(
                f"{self.name} was deleted while it was in use, or a worker cannot see it"
            ) from None
        if size != self.size or self.stamp not in (None, stamp):
            raise InputError(f"{self.name} changed while it was in use: run again once it is whole")


def list_files(location: Location, hidden: bool = False) -> tuple[File, ...]:
    """A file, the files under a folder, or a glob's matches, sorted by path. Never empty.

    Names that start with a dot or an underscore, such as ``_SUCCESS``, count only if ``hidden``.
    """
    fs, path = filesystem(location)
    origin = path if is_local(fs) else str(location)
    with explained(location):
        root, entries = _entries(fs, path)
    files = []
    for name, info in sorted(entries.items()):
        parts = name[len(root) :].strip("/").split("/")
        if hidden or name == path or not any(map(is_hidden, parts)):
            pairs = (part.split("=", 1) for part in parts[:-1] if "=" in part[1:])
            keys = tuple((unquote(k), None if v in _NO_VALUE else unquote(v)) for k, v in pairs)
            files.append(File(origin, name, *_version(info), keys))
    if not files:
        raise InputError(f"{location}: no files are there")
    return tuple(files)


def details(fs: fsspec.AbstractFileSystem, path: str) -> dict[str, Any] | None:
    """What is at a path, if anything. fsspec's ``exists`` would hide a failure of the storage."""
    try:
        return dict(fs.info(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def may_be_folder(fs: fsspec.AbstractFileSystem, info: dict[str, Any] | None) -> bool:
    """Whether these are the details of a folder, or of an empty object that may mark one."""
    if info is None:
        return False
    return bool(info["type"] == "directory" or (info["size"] == 0 and not is_local(fs)))


def fingerprint(files: Sequence[File], *dialect: Any) -> str:
    """A digest that changes with the files, or with the ``repr`` of how they are read."""
    listed = [(file.path, file.size, file.stamp, file.keys) for file in files]
    return hashlib.sha256(json.dumps([listed, repr(dialect)]).encode()).hexdigest()


def _entries(fs: fsspec.AbstractFileSystem, path: str) -> tuple[str, dict[str, dict[str, Any]]]:
    """The folder below which hive keys count, and every file's details."""
    try:
        info = fs.info(path)
        if may_be_folder(fs, info) and info["type"] != "directory":
            below = {key: entry for key, entry in fs.find(path, detail=True).items() if key != path}
            return path, dict(_expand(fs, below or {path: info}))
        return path, dict(_expand(fs, {path: info}))
    except FileNotFoundError:
        wildcard = _WILDCARD.search(path)
        if wildcard is None or not (matches := fs.glob(path, detail=True)):
            raise
        return path[: wildcard.start()].rpartition("/")[0], dict(_expand(fs, matches))


def _expand(
    fs: fsspec.AbstractFileSystem, entries: dict[str, dict[str, Any]]
) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, listed in entries.items():
        # The listing of a link describes the link, and not what it points to.
        info = fs.info(name) if listed.get("islink") else listed
        if name.endswith("/"):  # An object that only marks a folder.
            continue
        if info["type"] == "directory":
            below = fs.find(name, detail=True)
            yield from _expand(fs, {key: entry for key, entry in below.items() if key != name})
        else:
            yield name, info


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name is left out of a table's data."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _version(info: dict[str, Any]) -> tuple[int, str]:
    stamp = next((info[field] for field in _VERSION_FIELDS if info.get(field)), "")
    return int(info["size"] or 0), str(stamp).strip('"')
