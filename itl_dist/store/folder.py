"""One zarr store in a folder, written so that no reader mistakes a part for the whole."""

import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import fsspec
import xarray as xr
from fsspec.implementations.local import LocalFileSystem
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from itl_dist.errors import StoreError
from itl_dist.store.dataset import FORMAT, FORMAT_VERSION, from_dataset

ROOT = "zarr.json"
_ARRAY_FILE = re.compile(r"([^/]+)/(zarr\.json|c(/\d+)*)")


def serialize(dataset: xr.Dataset) -> dict[str, bytes]:
    """The files of a dataset's zarr store, with one chunk to an array."""
    files: dict[str, Any] = {}
    encoding = {name: {"chunks": array.shape} for name, array in dataset.variables.items()}
    dataset.to_zarr(MemoryStore(files), zarr_format=3, consolidated=False, encoding=encoding)
    return {key: buffer.to_bytes() for key, buffer in files.items()}


@dataclass(frozen=True)
class Folder:
    """A place for one store. Its root file names the arrays, and only those are ever deleted."""

    fs: fsspec.AbstractFileSystem
    path: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        """The folder at a local path or an fsspec URL."""
        fs, path = fsspec.core.url_to_fs(os.fspath(location))
        return cls(fs, path.rstrip("/"))

    def attributes(self) -> dict[str, Any] | None:
        """The root's attributes, if a store of this package is here, whole or not."""
        try:
            found = json.loads(self.fs.cat_file(f"{self.path}/{ROOT}"))["attributes"]
            return dict(found) if found["format"] == FORMAT else None
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None

    def read(self) -> Any:
        """The stored records, verified."""
        attributes = self.attributes()
        if attributes is None:
            found = self.fs.exists(self.path)
            raise StoreError(
                f"its {ROOT} is missing, damaged or not a model's" if found else "nothing is there"
            )
        if attributes.get("incomplete"):
            raise StoreError("its save was cut short")
        version = attributes.get("format_version")
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise StoreError(
                f"its format version, {version}, is newer than {FORMAT_VERSION}: upgrade itl-dist"
            )
        keys = [ROOT, *self._array_files()]
        found = self.fs.cat([f"{self.path}/{key}" for key in keys])
        files: dict[str, Any] = {
            key[len(self.path) + 1 :]: Buffer.from_bytes(it) for key, it in found.items()
        }
        try:
            dataset = xr.open_zarr(
                MemoryStore(files), chunks=None, consolidated=False, decode_cf=False
            )
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"its zarr metadata is damaged: {error}") from None
        return from_dataset(dataset)

    def check_writable(self) -> None:
        """Refuse a place that holds something other than a store of this package."""
        if self.attributes() is None and self.fs.find(self.path):
            raise StoreError(f"{self.path} holds files that are not a model's, or a damaged {ROOT}")

    def write(self, files: dict[str, bytes]) -> None:
        """Mark the store as incomplete, replace its arrays, and write its root last."""
        self._empty({key.split("/")[0] for key in files} - {ROOT})
        for key, data in sorted(files.items(), key=lambda item: item[0] == ROOT):
            self._put(key, data)

    def remove(self) -> None:
        """Delete the store, and its folder if that leaves it empty."""
        if self.attributes() is not None:
            self._empty(set())
            self.fs.rm_file(f"{self.path}/{ROOT}")
            self._prune()

    def _names(self) -> set[str]:
        return set((self.attributes() or {}).get("checksums", ()))

    def _array_files(self) -> list[str]:
        self.fs.invalidate_cache()
        names, keys = self._names(), (it[len(self.path) + 1 :] for it in self.fs.find(self.path))
        return [key for key in keys if (match := _ARRAY_FILE.fullmatch(key)) and match[1] in names]

    def _empty(self, coming: set[str]) -> None:
        marker = {"format": FORMAT, "incomplete": True, "checksums": sorted(self._names() | coming)}
        self._put(ROOT, json.dumps({"attributes": marker}).encode())
        if stale := self._array_files():
            self.fs.rm([f"{self.path}/{key}" for key in stale])
        self._prune()

    def _prune(self) -> None:
        if isinstance(self.fs, LocalFileSystem):
            for folder, _, _ in os.walk(self.path, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)

    def _put(self, key: str, data: bytes) -> None:
        path = f"{self.path}/{key}"
        if not isinstance(self.fs, LocalFileSystem):
            self.fs.pipe_file(path, data)
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        # The draft lies beside the folder, so that a kill leaves no stranger inside it.
        draft = f"{self.path}.{uuid.uuid4().hex}.tmp"
        try:
            with open(draft, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)
