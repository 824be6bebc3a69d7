"""The arrays of a zarr group, which xarray reads from a frozen list of its files."""

import json
import math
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
PREDICTIONS_FORMAT = "itl-dist predictions"
"""The attribute ``format`` of a group of predictions, in which every chunk is stored."""

_METADATA = re.compile(r"([^/]+/)?(zarr\.json|\.zgroup|\.zarray|\.zattrs)")
_CHUNK = re.compile(r"([^/]+)/(?:c[./])?(\d+)(?:[./]\d+)*")


@dataclass(frozen=True)
class ZarrArray:
    """An array's metadata, and its chunks' files by their index on the first axis and their key."""

    name: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    metadata: dict[str, bytes]
    chunks: dict[int, dict[str, File]]
    location: str

    @property
    def has_gaps(self) -> bool:
        """Whether some chunks have no file."""
        counts = (-(-n // max(k, 1)) for n, k in zip(self.shape, self.chunk_shape, strict=True))
        return sum(map(len, self.chunks.values())) < math.prod(counts)

    def around(self, start: int, stop: int) -> "ZarrArray":
        """The same array, knowing only of the files that hold these rows."""
        step = max(self.chunk_shape[0], 1)
        indices = range(start // step, -(-stop // step))
        return replace(self, chunks={k: self.chunks[k] for k in indices if k in self.chunks})

    def read(self, start: int, stop: int) -> Array:
        """The rows, with xarray's conventions for times, missing values and scales applied."""
        import xarray as xr

        rows = self.around(start, stop).chunks.values()
        contents = _contents({key: file for row in rows for key, file in row.items()})
        with _readable(f"{self.location}/{self.name}"):
            raw = _open_dataset(self.metadata | contents).variables[self.name][start:stop].load()
            if raw.dtype.kind in "OSTU":  # zarr has no missing text, so writers leave it empty.
                texts = raw.values.astype(object)
                return np.where(texts.astype(bool), texts, np.array(None))
            dataset = xr.Dataset({"values": raw})
            decoded = xr.decode_cf(dataset, decode_coords=False, decode_timedelta=False)
            return decoded["values"].values


def open_arrays(location: str, files: Mapping[str, File]) -> dict[str, ZarrArray]:
    """The arrays of one or more dimensions in the group whose files these are, by their keys."""
    if not any(name in files for name in ROOTS):
        raise InputError(f"{location} is not a whole zarr store: it has no zarr.json or .zgroup")
    contents = _contents({key: file for key, file in files.items() if _METADATA.fullmatch(key)})
    with _readable(location):
        metadata = _for_xarray({key: json.loads(content) for key, content in contents.items()})
        dataset = _open_dataset(metadata)
    chunks: dict[str, dict[int, dict[str, File]]] = defaultdict(dict)
    for key, file in files.items():
        if match := _CHUNK.fullmatch(key):
            chunks[match[1]].setdefault(int(match[2]), {})[key] = file
    arrays = {}
    for name, array in dataset.variables.items():
        keys = [f"{folder}{key}" for folder in ("", f"{name}/") for key in (*ROOTS, ".zattrs")]
        described = {key: metadata[key] for key in keys if key in metadata}
        stored = array.encoding.get("shards") or array.encoding["chunks"]
        arrays[name] = ZarrArray(
            name, array.dims, array.shape, stored, described, chunks[name], location
        )
        if dataset.attrs.get("format") == PREDICTIONS_FORMAT and arrays[name].has_gaps:
            raise InputError(f"{location} is not whole: some chunks of {name!r} are missing")
    return {name: array for name, array in arrays.items() if array.shape}


def _for_xarray(metadata: dict[str, Any]) -> dict[str, bytes]:
    """The metadata, completed where a writer other than xarray has left out what xarray needs."""
    for key, node in list(metadata.items()):
        if '"id": "pickle"' in json.dumps(node):
            raise ValueError("it is pickled, and reading it could run code")
        node.pop("consolidated_metadata", None)
        if key.endswith(".zattrs") or "shape" not in node:
            continue
        if key in ROOTS:
            raise ValueError("it is a single array: store it in a group, which names it")
        axes = [f"{key} {axis}" for axis in range(len(node["shape"]))]
        if key.endswith(".zarray"):
            attributes = metadata.setdefault(key.replace(".zarray", ".zattrs"), {})
            if attributes.setdefault("_ARRAY_DIMENSIONS", axes) == axes:
                node["fill_value"] = node["fill_value"] or None  # Or every 0 would be missing.
        else:
            node["dimension_names"] = node.get("dimension_names") or axes
            if isinstance(node.get("attributes", {}).get("_FillValue"), int | float):
                node["attributes"]["missing_value"] = node["attributes"].pop("_FillValue")
    return {key: json.dumps(node).encode() for key, node in metadata.items()}


def _contents(files: Mapping[str, File]) -> dict[str, bytes]:
    with ThreadPoolExecutor(16) as pool:
        return dict(zip(files, pool.map(File.content, files.values()), strict=True))


def _open_dataset(contents: Mapping[str, bytes]) -> Any:
    """A dataset over files in memory. On the real store, a deleted chunk would go unnoticed."""
    import xarray as xr  # xarray and zarr are slow to import.
    from zarr.core.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    buffers: dict[str, Any] = {key: Buffer.from_bytes(content) for key, content in contents.items()}
    store = MemoryStore(buffers, read_only=True)
    return xr.open_zarr(
        store, chunks=None, consolidated=False, decode_cf=False, create_default_indexes=False
    )


@contextmanager
def _readable(location: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, RuntimeError, OSError, EOFError) as error:
        raise InputError(f"{location} cannot be read as zarr: {error}") from None
