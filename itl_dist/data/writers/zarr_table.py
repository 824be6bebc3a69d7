"""Write tables of predictions as a zarr group that xarray opens: one array to a column."""

import itertools
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import Location, explained, filesystem, is_local, retried
from itl_dist._util.records import Array

CHUNK_ROWS = 2**18
_ROOT = "zarr.json"
_FORMAT = "itl-dist predictions"


def write_zarr(tables: Iterable[pa.Table], location: Location) -> int:
    """Write tables of one schema as they come, and return the count of rows.

    They go to a draft beside ``location``, which replaces earlier predictions once it is whole.
    Nothing else is ever replaced.
    """
    fs, path = filesystem(location)
    with explained(location):
        _replaceable(fs, path)
    draft = _Draft(fs, f"{path}.{uuid.uuid4().hex[:8]}.tmp", location)
    try:
        for chunk in _chunks(tables):
            draft.append(chunk)
        draft.finish()
        with explained(location):
            draft.move(path)
    finally:
        with suppress(OSError), explained(location):
            _remove(fs, draft.path, draft.keys)
    return draft.rows


class _Draft:
    """A group that grows by a chunk at a time. zarr encodes in memory, and this stores it."""

    def __init__(self, fs: fsspec.AbstractFileSystem, path: str, location: Location) -> None:
        self.fs, self.path, self.location = fs, path, location
        self.rows = 0
        self.keys: list[str] = []
        self.pending: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}

    def append(self, table: pa.Table) -> None:
        for name in table.column_names:
            values, attributes = _encoded(table[name])
            if name not in self.arrays:
                self.arrays[name] = self._create(name, values)
            self.arrays[name].append(values)
            self.arrays[name].attrs.update(attributes)
        self.rows += len(table)
        for key in [key for key in self.pending if not key.endswith(_ROOT)]:
            self._put(key, self.pending.pop(key).to_bytes())

    def finish(self) -> None:
        members = {it: json.loads(self.pending[f"{it}/{_ROOT}"].to_bytes()) for it in self.arrays}
        for name, member in members.items():
            if "_FillValue" in member["attributes"]:
                member["attributes"].pop("dtype", None)  # Or xarray would read missing as true.
            self._put(f"{name}/{_ROOT}", json.dumps(member).encode())
        inline = {"kind": "inline", "must_understand": False, "metadata": members}
        attributes = {"format": _FORMAT, "columns": list(members)}
        root = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self._put(_ROOT, json.dumps(root | {"consolidated_metadata": inline}).encode())

    def move(self, path: str) -> None:
        _remove(self.fs, path, _replaceable(self.fs, path))
        if is_local(self.fs) and not self.fs.exists(path):
            self.fs.mv(self.path, path)
            return
        for key in self.keys:  # The root comes last, and makes the store readable.
            self.fs.cp_file(f"{self.path}/{key}", f"{path}/{key}")

    def _create(self, name: str, values: Array) -> Any:
        import zarr  # It is slow to import.

        if "/" in name or name.startswith("__") or name in ("", ".", "..", _ROOT):
            raise InputError(f"zarr cannot name an array {name!r}: write Parquet or CSV instead")
        return zarr.create_array(
            zarr.storage.MemoryStore(self.pending),
            name=name,
            shape=(0,),
            chunks=(max(len(values), 1),),
            dtype=str if values.dtype == object else values.dtype,
            dimension_names=["row"],
            zarr_format=3,
            config={"write_empty_chunks": True},
        )

    def _put(self, key: str, data: bytes) -> None:
        path = f"{self.path}/{key}"
        with explained(self.location):
            if is_local(self.fs):
                self.fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            retried(lambda: self.fs.pipe_file(path, data))
        self.keys.append(key)


def _chunks(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in tables of `CHUNK_ROWS`, and then the rest, even if there are none."""
    rest = None
    for table in tables:
        rest = table if rest is None else pa.concat_tables([rest, table])
        while len(rest) > CHUNK_ROWS:
            yield rest[:CHUNK_ROWS]
            rest = rest[CHUNK_ROWS:]
    if rest is not None:
        yield rest


def _encoded(values: pa.ChunkedArray) -> tuple[Array, dict[str, Any]]:
    """Values of a type that zarr has, and the attributes by which xarray restores them."""
    is_ = pa.types
    if is_.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    dtype, attributes = values.type, {}
    if is_.is_floating(dtype):
        return values.to_numpy(), {}
    if is_.is_decimal(dtype) or is_.is_null(dtype):
        return values.cast(pa.float64()).to_numpy(), {}
    if is_.is_timestamp(dtype) or is_.is_date(dtype):
        fine = getattr(dtype, "unit", "") == "ns"
        values = values.cast(pa.timestamp("ns" if fine else "us")).cast(pa.int64())
        attributes["units"] = f"{'nano' if fine else 'micro'}seconds since 1970-01-01"
        return values.fill_null(np.iinfo(np.int64).min).to_numpy(), attributes
    if is_.is_boolean(dtype):
        values, attributes = values.cast(pa.int8()), {"dtype": "bool"}
    if is_.is_integer(values.type):
        limits = np.iinfo(values.type.to_pandas_dtype())
        fill = int(limits.min or limits.max)
        missing = {"_FillValue": fill} if values.null_count else {}
        return values.fill_null(pa.scalar(fill, values.type)).to_numpy(), attributes | missing
    texts = ["" if it is None else str(it) for it in values.to_pylist()]
    return np.array(texts, object), {}


def _replaceable(fs: fsspec.AbstractFileSystem, path: str) -> list[str]:
    """The keys of the earlier predictions at a path that holds nothing else."""
    keys = [it[len(path) + 1 :] for it in fs.find(path) if not it.endswith("/")]
    own = set()
    with suppress(ValueError, KeyError, TypeError):
        attributes = (
            json.loads(fs.cat_file(f"{path}/{_ROOT}"))["attributes"] if _ROOT in keys else {}
        )
        if attributes["format"] == _FORMAT:
            own = {
                _ROOT,
                *(f"{name}/{it}" for name in attributes["columns"] for it in (_ROOT, "c")),
            }
    if any(key not in own and key.rpartition("/")[0] not in own for key in keys):
        raise InputError(
            f"{path} holds files that are not earlier predictions: choose another path"
        )
    return keys


def _remove(fs: fsspec.AbstractFileSystem, path: str, keys: list[str]) -> None:
    for key in sorted(keys, key=lambda key: key != _ROOT):
        with suppress(FileNotFoundError):
            fs.rm_file(f"{path}/{key}")
    if is_local(fs):
        parents = (itertools.accumulate(key.split("/")[:-1], "{}/{}".format) for key in keys)
        for folder in sorted({"", *itertools.chain(*parents)}, reverse=True):
            with suppress(OSError):
                fs.rmdir(f"{path}/{folder}")
