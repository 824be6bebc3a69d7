"""Write tables of predictions as a zarr group that xarray opens: one array to a column."""

import asyncio
import itertools
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.atomic import draft_path
from itl_dist._util.errors import InputError, StoreError
from itl_dist._util.leftovers import clear_leftovers, temporary_folder
from itl_dist._util.locations import Location, explained, filesystem, is_local
from itl_dist._util.records import Array
from itl_dist.data.sources.zarr_arrays import PREDICTIONS_FORMAT

CHUNK_ROWS = 2**18
_ROOT = "zarr.json"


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
    except StoreError:
        from zarr.core.sync import sync

        sync(_other_writes())
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return rows


async def _other_writes() -> None:
    """When one of zarr's writes fails, the others go on, and would make the draft's folder anew."""
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(tasks, timeout=5)


def _write_group(tables: Iterable[pa.Table], folder: Path) -> int:
    """Go by way of an Arrow file, since a column's type in zarr depends on its having any null."""
    import xarray as xr  # It is slow to import.

    with temporary_folder(str(folder.parent)) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        rest = iter(tables)
        first = next(rest, pa.table({}))
        names = first.column_names
        if bad := [name for name in names if re.fullmatch(r"\.{0,2}|__.*|.*/.*|zarr\.json", name)]:
            raise InputError(f"zarr cannot name an array {bad[0]!r}: write Parquet or CSV instead")
        with pa.ipc.new_stream(f"{scratch}/rows", first.schema) as writer:
            for table in itertools.chain([first], rest):
                writer.write_table(table)
        whole = pa.ipc.open_stream(pa.memory_map(f"{scratch}/rows")).read_all()
        for start in range(0, max(len(whole), 1), CHUNK_ROWS):
            arrays = {name: ("row", _values(whole[name], start)) for name in names}
            dataset = xr.Dataset(arrays, attrs={"format": PREDICTIONS_FORMAT, "columns": names})
            encoding = {name: _encoding(values) for name, (_, values) in arrays.items()}
            options: Any = {"append_dim": "row"} if start else {"encoding": encoding}
            dataset.to_zarr(folder, zarr_format=3, write_empty_chunks=True, **options)
        return len(whole)


def _values(column: pa.ChunkedArray, start: int) -> Array:
    """A chunk of a column. Integers and booleans are floats if any is missing, as in xarray."""
    is_, values = pa.types, column[start : start + CHUNK_ROWS]
    values = values.cast(values.type.value_type) if is_.is_dictionary(values.type) else values
    dtype = values.type
    if is_.is_timestamp(dtype) or is_.is_date(dtype):
        return values.cast(pa.timestamp("ns" if "[ns" in str(dtype) else "us")).to_numpy()
    exact = is_.is_integer(dtype) or is_.is_boolean(dtype)
    if is_.is_floating(dtype) or (exact and not column.null_count):
        return values.to_numpy()
    # A float would round a long identifier, which is written as text instead.
    long = is_.is_integer(column.type) and (pc.max(pc.abs(column)).as_py() or 0) > 2**53
    if (exact and not long) or is_.is_decimal(dtype) or is_.is_null(dtype):
        return values.cast(pa.float64(), safe=False).to_numpy()
    return np.array(["" if value is None else str(value) for value in values.to_pylist()], object)


def _encoding(values: Array) -> dict[str, Any]:
    """The chunks, and for times a unit that suits the later chunks too."""
    encoding: dict[str, Any] = {"chunks": (max(len(values), 1),)}
    if values.dtype.kind == "M":
        unit = "nanoseconds" if values.dtype == "datetime64[ns]" else "microseconds"
        encoding |= {"units": f"{unit} since 1970-01-01", "dtype": "int64"}
    return encoding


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


def _replaceable(fs: fsspec.AbstractFileSystem, path: str) -> list[str]:
    """The keys of the earlier predictions at a path that holds nothing else."""
    keys = [file[len(path) + 1 :] for file in fs.find(path) if not file.endswith("/")]
    written = set()
    with suppress(ValueError, KeyError, TypeError, FileNotFoundError, NotADirectoryError):
        attributes = json.loads(fs.cat_file(f"{path}/{_ROOT}"))["attributes"]
        if attributes["format"] == PREDICTIONS_FORMAT:
            arrays = itertools.product(attributes["columns"], (_ROOT, "c"))
            written = {_ROOT, *map("/".join, arrays)}
    if any(key not in written and key.rpartition("/")[0] not in written for key in keys):
        raise InputError(
            f"{path} holds files that are not earlier predictions: choose another path"
        )
    return keys
