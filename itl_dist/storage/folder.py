"""One zarr store in a folder, written so that no reader mistakes a part for the whole."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import fsspec

from itl_dist._util.atomic import DRAFT_NAME, draft_path, write_atomically
from itl_dist._util.errors import StoreError
from itl_dist._util.locations import Location, explained, filesystem, is_local
from itl_dist.storage import swap
from itl_dist.storage.encoding import check_attributes, check_version, deserialize
from itl_dist.storage.format import FORMAT, ROOT, Unreadable

T = TypeVar("T")

_ARRAY_FILE = re.compile(r"([^/]+)/(zarr\.json|c(/0)*)")


@dataclass(frozen=True)
class Folder:
    """A place for one store. Its root file names the arrays, and only those are ever deleted.

    Paths go to fsspec one at a time, since it would expand the brackets in a list as globs.
    """

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def at(cls, location: Location) -> "Folder":
        """The folder at a local path or an fsspec URL."""
        return cls(*filesystem(location))

    @property
    def name(self) -> str:
        """The absolute path or URL."""
        return self.path if is_local(self.fs) else str(self.fs.unstrip_protocol(self.path))

    def attributes(self) -> dict[str, Any] | None:
        """The root's attributes, if a store of this package is here, whole or not."""
        with explained(self.name):
            root = self._get(ROOT)
        try:
            found = json.loads(root or b"")["attributes"]
            return dict(found) if found["format"] == FORMAT else None
        except (ValueError, KeyError, TypeError):
            return None

    def read(self) -> Any:
        """The stored records, verified."""
        attributes = self.attributes()
        with explained(self.name):
            if attributes is None:
                self.fs.info(self.path)
                raise Unreadable(f"its {ROOT} is missing, damaged or not a model's")
            check_attributes(attributes)
            keys = _array_files(self._keys(), attributes["checksums"])
            found = zip(keys, self._each(self._get, keys), strict=True)
        return deserialize(
            attributes, {key: content for key, content in found if content is not None}
        )

    def check_writable(self) -> None:
        """Refuse a place that holds something other than a store that this release can replace."""
        attributes = self.attributes()
        if attributes is not None:
            check_version(attributes)
            return
        with explained(self.name):
            # Empty folders hold nothing to lose. The walk ends at the first other file.
            names = (name for *_, files in self.fs.walk(self.path) for name in files if name)
            taken = self.fs.isfile(self.path) or not all(map(DRAFT_NAME.fullmatch, names))
            if taken and self.attributes() is None:  # Another process may have begun a save.
                raise StoreError(
                    f"{self.name} holds files that are not a model's, or a damaged {ROOT}: "
                    "choose another path, or delete it"
                )

    def probe(self) -> None:
        """Fail now if a write would fail later, for want of a bucket or a permission."""
        with explained(self.name):
            if not is_local(self.fs):
                draft = draft_path(self.path)
                self.fs.pipe_file(draft, b"")
                self.fs.rm_file(draft)
                return
            nearest = self.path
            # A missing drive of Windows is the parent of itself.
            while not os.path.lexists(nearest) and nearest != os.path.dirname(nearest):
                nearest = os.path.dirname(nearest)
            if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
                raise StoreError(f"{nearest} is not a folder that can be written to")

    def write(self, files: dict[str, bytes]) -> None:
        """Mark the store as incomplete, replace its arrays, and write its root last."""
        keys = sorted(files.keys() - {ROOT})
        with explained(self.name):
            self._empty({key.split("/")[0] for key in keys})
            self._each(lambda key: self._put(key, files[key]), keys)
            self._put(ROOT, files[ROOT])

    def remove(self) -> None:
        """Delete the store, and its folder if that leaves it empty."""
        if self.attributes() is not None:
            with explained(self.name):
                self._empty(set())
                self._each(self._delete, [ROOT])
            self._prune([""])

    def _keys(self) -> list[str]:
        return [path[len(self.path) + 1 :] for path in self.fs.find(self.path)]

    def _empty(self, coming: set[str]) -> None:
        names = sorted(set((self.attributes() or {}).get("checksums", ())) | coming)
        marker = {"format": FORMAT, "incomplete": True, "checksums": names}
        self._put(ROOT, json.dumps({"attributes": marker}).encode())
        keys = self._keys()
        self._each(self._delete, [*_array_files(keys, names), *filter(DRAFT_NAME.fullmatch, keys)])
        self._prune(name for name in names if name.isidentifier())

    def _prune(self, folders: Iterable[str]) -> None:
        """Remove these folders and those below them, at any depth, unless they hold a file."""
        for folder in folders if is_local(self.fs) else ():
            for path, _, _ in os.walk(f"{self.path}/{folder}", topdown=False):
                with suppress(OSError):
                    os.rmdir(path)

    def _each(self, action: Callable[[str], T], keys: list[str]) -> list[T]:
        if is_local(self.fs):
            return [action(key) for key in keys]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(action, keys))

    def _get(self, key: str) -> bytes | None:
        return swap.read(self.fs, f"{self.path}/{key}")

    def _delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(f"{self.path}/{key}")

    def _put(self, key: str, data: bytes) -> None:
        write_atomically(self.fs, f"{self.path}/{key}", data, draft_path(self.path))


def names_in(fs: fsspec.AbstractFileSystem, path: str) -> list[str]:
    """What a folder holds now, in order."""
    fs.invalidate_cache()
    try:
        entries = [entry for entry in fs.ls(path, detail=False) if entry != f"{path}/"]
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(entry.rstrip("/").rpartition("/")[2] for entry in entries)


def _array_files(keys: Iterable[str], names: Collection[str]) -> list[str]:
    return [match[0] for match in map(_ARRAY_FILE.fullmatch, keys) if match and match[1] in names]
