"""One zarr array, read from a frozen list of its files."""

import base64
import json
import re
import struct
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.sources.listing import File

METADATA = {"zarr.json", ".zarray", ".zattrs"}
_CHUNK = re.compile(r"(?:c[./])?(\d+)(?:[./]\d+)*")
_CONVENTIONS = {"_FillValue", "missing_value", "scale_factor", "add_offset", "units", "dtype"}


@dataclass(frozen=True)
class Stored:
    """An array's metadata, and its chunks' files by their index on the first axis.

    ``step`` is the number of rows in a file.
    """

    name: str
    metadata: dict[str, bytes]
    chunks: dict[int, dict[str, File]]
    shape: tuple[int, ...] = ()
    dimensions: tuple[str, ...] = ()
    step: int = 1

    @classmethod
    def open(cls, files: Mapping[str, File]) -> "Stored | None":
        """The array whose files these are, by their keys within it, or None for a group."""
        metadata = {key: file.content() for key, file in files.items() if key in METADATA}
        name = next(iter(files[key].name for key in metadata), "").rpartition("/")[0]
        chunks: dict[int, dict[str, File]] = {}
        for key, file in files.items():
            if match := _CHUNK.fullmatch(key):
                chunks.setdefault(int(match[1]), {})[key] = file
        try:
            if ".zarray" not in metadata:
                if json.loads(metadata.get("zarr.json", "{}")).get("node_type") != "array":
                    return None
            elif b'"pickle"' in json.dumps(json.loads(metadata[".zarray"])).encode():
                raise ValueError("it is pickled, and reading it could run code")
            array = _array(metadata)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{name} is not a readable zarr array: {error}") from None
        named = getattr(array.metadata, "dimension_names", None)
        dimensions = tuple(named or array.attrs.get("_ARRAY_DIMENSIONS", ()))
        step = (array.shards or array.chunks or (1,))[0]
        return cls(name, metadata, chunks, array.shape, dimensions, max(step, 1))

    def is_row_numbers(self, name: str) -> bool:
        """Whether this array, called ``name``, only numbers its own dimension."""
        return self.dimensions == (name,) and self.read(0, 1).dtype.kind == "i"

    def around(self, start: int, stop: int) -> "Stored":
        """The same array, knowing only of the files that hold these rows."""
        indices = range(start // self.step, -(-stop // self.step))
        return replace(self, chunks={k: self.chunks[k] for k in indices if k in self.chunks})

    def read(self, start: int, stop: int) -> Array:
        """The rows, with xarray's conventions for times, missing values and scales applied."""
        files = {
            k: file for row in self.around(start, stop).chunks.values() for k, file in row.items()
        }
        with ThreadPoolExecutor(8) as pool:
            contents = dict(zip(files, pool.map(File.content, files.values()), strict=True))
        try:
            array = _array(self.metadata | contents)
            return _decoded(array, np.asarray(array[start:stop]))
        except (ValueError, RuntimeError, OSError, EOFError) as error:
            raise InputError(f"{self.name} is not a readable zarr array: {error}") from None


def _array(files: Mapping[str, bytes]) -> Any:
    import zarr  # zarr and xarray are slow to import.
    from zarr.core.buffer.cpu import Buffer

    buffers: dict[str, Any] = {key: Buffer.from_bytes(content) for key, content in files.items()}
    return zarr.open_array(zarr.storage.MemoryStore(buffers, read_only=True), mode="r")


def _decoded(array: Any, values: Array) -> Array:
    if values.dtype.kind in "OTU":
        # zarr has no missing text, so writers leave it empty.
        values = values.astype(object)
        return np.where(values == "", None, values)  # type: ignore[call-overload]
    attributes = dict(array.attrs)
    if "_ARRAY_DIMENSIONS" in attributes and array.fill_value is not None:
        attributes.setdefault("_FillValue", array.fill_value)
    elif isinstance(fill := attributes.get("_FillValue"), str) and values.dtype.kind == "f":
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
    if not attributes.keys() & _CONVENTIONS:
        return values
    import xarray as xr

    variable = xr.Variable(("row", "column")[: values.ndim], values, attributes)
    decoded = xr.decode_cf(
        xr.Dataset({"values": variable}), decode_coords=False, decode_timedelta=False
    )
    return decoded["values"].values
