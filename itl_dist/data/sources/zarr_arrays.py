"""The arrays of a zarr group, read from a frozen list of its files."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.sources.listing import File

ROOTS = ("zarr.json", ".zgroup", ".zarray")
_METADATA = re.compile(r"([^/]+/)?(zarr\.json|\.zgroup|\.zarray|\.zattrs)")
_CHUNK = re.compile(r"([^/]+)/(?:c[./])?(\d+)(?:[./]\d+)*")


@dataclass(frozen=True)
class Stored:
    """An array's metadata, and its chunks' files by their index on the first axis.

    ``step`` is the number of rows in a file. ``absent`` counts the chunks that have no file.
    """

    location: str
    name: str
    metadata: dict[str, bytes]
    chunks: dict[int, dict[str, File]]
    shape: tuple[int, ...]
    dimensions: tuple[str, ...]
    step: int
    absent: int
    xarray_encoded: bool

    def around(self, start: int, stop: int) -> "Stored":
        """The same array, knowing only of the files that hold these rows."""
        indices = range(start // self.step, -(-stop // self.step))
        return replace(self, chunks={k: self.chunks[k] for k in indices if k in self.chunks})

    def read(self, start: int, stop: int) -> Array:
        """The rows, with xarray's conventions for times, missing values and scales applied."""
        import xarray as xr  # zarr and xarray are slow to import.
        import zarr

        rows = self.around(start, stop).chunks.values()
        files = {key: file for row in rows for key, file in row.items()}
        store = _store(self.metadata | _contents(files))
        with _readable(f"{self.location}/{self.name}", "array"):
            if self.xarray_encoded:
                backend = xr.backends.ZarrStore.open_group(store, mode="r", consolidated=False)
                raw = backend.get_variables()[self.name][start:stop]
            else:
                array = zarr.open_array(store, path=self.name, mode="r")
                axes = ("row", "column")[: array.ndim]
                raw = xr.Variable(axes, array[start:stop], dict(array.attrs))
            if raw.dtype.kind in "OSTU":  # zarr has no missing text, so writers leave it empty.
                texts = raw.values.astype(object)
                return np.where(texts.astype(bool), texts, np.array(None))
            dataset = xr.Dataset({"values": raw.load()})
            decoded = xr.decode_cf(dataset, decode_coords=False, decode_timedelta=False)
            return decoded["values"].values


def open_arrays(location: str, files: Mapping[str, File]) -> dict[str, Stored]:
    """The arrays of the group whose files these are, by their keys within it."""
    import zarr

    if not any(name in files for name in ROOTS):
        raise InputError(f"{location} is not a whole zarr store: it has no zarr.json or .zgroup")
    metadata: dict[str, dict[str, bytes]] = defaultdict(dict)
    chunks: dict[str, dict[int, dict[str, File]]] = defaultdict(dict)
    described = {key: file for key, file in files.items() if _METADATA.fullmatch(key)}
    for key, content in _contents(described).items():
        metadata[key.rpartition("/")[0]][key] = content
        with _readable(f"{location}/{key}", "file"):
            if '"id": "pickle"' in json.dumps(json.loads(content)):
                raise ValueError("it is pickled, and reading it could run code")
    for key, file in files.items():
        if match := _CHUNK.fullmatch(key):
            chunks[match[1]].setdefault(int(match[2]), {})[key] = file
    root = metadata.pop("")
    with _readable(location, "group"):
        if isinstance(zarr.open(_store(root), mode="r"), zarr.Array):
            raise InputError(f"{location} is a single array: store it in a group, which names it")
    arrays = {}
    for name, own in metadata.items():
        with _readable(f"{location}/{name}", "array"):
            array = zarr.open(_store(own), path=name, mode="r")
        if isinstance(array, zarr.Array):
            named = getattr(array.metadata, "dimension_names", None)
            axes: Any = named or array.attrs.get("_ARRAY_DIMENSIONS", ())
            steps = np.maximum(array.shards or array.chunks or (1,), 1)
            expected = np.ceil(np.divide(array.shape, steps)).prod()
            absent = int(expected) - sum(map(len, chunks[name].values()))
            arrays[name] = Stored(
                location,
                name,
                root | own,
                chunks[name],
                array.shape,
                tuple(axes),
                int(steps[0]),
                absent,
                _has_xarray_encoding(array),
            )
    return arrays


def _has_xarray_encoding(array: Any) -> bool:
    """Whether xarray can open the array: it needs named dimensions, and its own fill values."""
    if array.metadata.zarr_format == 2:
        return "_ARRAY_DIMENSIONS" in array.attrs
    encoded = isinstance(array.attrs.get("_FillValue", ""), str)
    return bool(array.metadata.dimension_names) and encoded


def _contents(files: Mapping[str, File]) -> dict[str, bytes]:
    with ThreadPoolExecutor(16) as pool:
        return dict(zip(files, pool.map(File.content, files.values()), strict=True))


def _store(contents: Mapping[str, bytes]) -> Any:
    """A store in memory. On the real one, zarr would read a deleted chunk as its fill value."""
    from zarr.core.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    buffers: dict[str, Any] = {key: Buffer.from_bytes(content) for key, content in contents.items()}
    return MemoryStore(buffers, read_only=True)


@contextmanager
def _readable(location: str, what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, OSError, EOFError) as error:
        raise InputError(f"{location} is not a readable zarr {what}: {error}") from None
