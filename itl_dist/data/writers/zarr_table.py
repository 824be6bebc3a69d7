"""Write tables of predictions as a zarr group that xarray opens: one array to a column."""

import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa

from itl_dist._util.atomic import draft_path
from itl_dist._util.errors import InputError
from itl_dist._util.leftovers import clear_leftovers
from itl_dist._util.locations import Location, explained, filesystem, is_local
from itl_dist._util.records import Array

CHUNK_ROWS = 2**18
_ROOT = "zarr.json"
_FORMAT = "itl-dist predictions"


def write_zarr(tables: Iterable[pa.Table], location: Location) -> int:
    """Write tables of one schema as they come, and return the count of rows.

    They go to a draft on a local disk, which replaces earlier predictions once it is whole.
    Nothing else is ever replaced.
    """
    fs, path = filesystem(location)
    path = os.path.realpath(path) if is_local(fs) else path
    beside = os.path.dirname(path) if is_local(fs) else tempfile.gettempdir()
    clear_leftovers(beside)
    draft = Path(draft_path(beside))
    try:
        with explained(location):
            _replaceable(fs, path)
            rows = _write_group(tables, draft)
            _replace(fs, path, draft)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return rows


def _write_group(tables: Iterable[pa.Table], folder: Path) -> int:
    """xarray's own append cannot add a fill value when a later chunk has the first null."""
    import zarr  # It is slow to import.

    group, rows = zarr.create_group(folder, zarr_format=3), 0
    arrays: dict[str, Any] = {}
    for table in _chunks(tables):
        for name in table.column_names:
            if "/" in name or name.startswith("__") or name in ("", ".", "..", _ROOT):
                raise InputError(
                    f"zarr cannot name an array {name!r}: write Parquet or CSV instead"
                )
            values, attributes = _encoded(table[name])
            if name not in arrays:
                arrays[name] = group.create_array(
                    name,
                    shape=(0,),
                    chunks=(max(len(values), 1),),
                    dtype=str if values.dtype == object else values.dtype,
                    dimension_names=["row"],
                    config={"write_empty_chunks": True},
                )
            arrays[name].append(values)
            arrays[name].attrs.update(attributes)
        rows += len(table)
    for array in arrays.values():
        if "_FillValue" in array.attrs:
            array.attrs.pop("dtype", None)  # Or xarray would read missing as true.
    group.attrs.update(format=_FORMAT, columns=list(arrays))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(group.store)
    return rows


def _replace(fs: fsspec.AbstractFileSystem, path: str, draft: Path) -> None:
    """The root file makes a store readable, so it is the first to go and the last to come."""
    for key in sorted(_replaceable(fs, path), key=lambda key: key != _ROOT):
        with suppress(FileNotFoundError):
            fs.rm_file(f"{path}/{key}")
    if is_local(fs):
        shutil.rmtree(path, ignore_errors=True)  # Only empty folders are left.
        if not os.path.exists(path):
            draft.rename(path)
            return
    keys = [file.relative_to(draft).as_posix() for file in draft.rglob("*") if file.is_file()]
    for key in sorted(keys, key=lambda key: key == _ROOT):
        if is_local(fs):
            fs.makedirs(os.path.dirname(f"{path}/{key}"), exist_ok=True)
        fs.put_file(str(draft / key), f"{path}/{key}")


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
    texts = ["" if value is None else str(value) for value in values.to_pylist()]
    return np.array(texts, object), {}


def _replaceable(fs: fsspec.AbstractFileSystem, path: str) -> list[str]:
    """The keys of the earlier predictions at a path that holds nothing else."""
    keys = [file[len(path) + 1 :] for file in fs.find(path) if not file.endswith("/")]
    own = set()
    with suppress(ValueError, KeyError, TypeError):
        attributes = (
            json.loads(fs.cat_file(f"{path}/{_ROOT}"))["attributes"] if _ROOT in keys else {}
        )
        if attributes["format"] == _FORMAT:
            own = {
                _ROOT,
                *(f"{name}/{child}" for name in attributes["columns"] for child in (_ROOT, "c")),
            }
    if any(key not in own and key.rpartition("/")[0] not in own for key in keys):
        raise InputError(
            f"{path} holds files that are not earlier predictions: choose another path"
        )
    return keys
