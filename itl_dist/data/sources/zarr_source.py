"""A zarr group as a table: each array holds a column, or one for each index of its second axis."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import Location, explained, filesystem
from itl_dist.data.columns import require
from itl_dist.data.sources.listing import File, fingerprint, list_files
from itl_dist.data.sources.zarr_arrays import METADATA, Stored

_ROOTS = ("zarr.json", ".zgroup", ".zarray")


def is_zarr(location: Location) -> bool:
    """Whether a location is named like a zarr store, or holds one."""
    fs, path = filesystem(location)

    def kind(path: str) -> str | None:
        try:  # fsspec's own tests would hide a failure of the storage, after waiting for it.
            return str(fs.info(path)["type"])
        except (FileNotFoundError, NotADirectoryError):
            return None

    if path.endswith(".zarr"):
        return True
    with explained(location):
        return kind(path) == "directory" and any(
            kind(f"{path}/{root}") == "file" for root in _ROOTS
        )


@dataclass(frozen=True)
class ZarrSource:
    """A `Source` over a frozen list of chunks.

    ``places`` gives each column's array, and its index on the second axis if there is one.
    """

    rows: int
    arrays: dict[str, Stored]
    places: dict[str, tuple[str, int | None]]
    fingerprint: str

    @classmethod
    def open(cls, location: Location) -> "ZarrSource":
        """Read the metadata of the group's arrays, in either zarr format."""
        files = list_files(location, hidden=True)
        found = _arrays(location, files)
        tables = {name: array for name, array in found.items() if len(array.shape) in (1, 2)}
        # Labels of a second axis are as long as that axis, and are not a column.
        seconds = {array.dimensions[1] for array in tables.values() if len(array.dimensions) == 2}
        arrays = {name: array for name, array in tables.items() if name not in seconds}
        if "index" in arrays and arrays["index"].is_row_numbers("index"):
            del arrays["index"]
        if deep := [name for name, array in found.items() if len(array.shape) > 2]:
            raise InputError(f"{location}: the array {deep[0]!r} has more than two dimensions")
        if not arrays:
            raise InputError(f"{location} holds no array of one or two dimensions")
        (first, rows), *rest = ((name, array.shape[0]) for name, array in arrays.items())
        for name, size in rest:
            if size != rows:
                raise InputError(f"{location}: {first!r} has {rows:,} rows, but {name!r} {size:,}")
        places = [place for name in arrays for place in _places(name, found)]
        if repeated := [name for name, n in Counter(name for name, _ in places).items() if n > 1]:
            raise InputError(f"{location}: the column name {repeated[0]!r} is repeated")
        return cls(rows, arrays, dict(places), fingerprint(files))

    @property
    def columns(self) -> list[str]:
        return list(self.places)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        require(self.columns, columns)
        places = {name: self.places[name] for name in columns}
        arrays = {name: self.arrays[name].around(start, stop) for name, _ in places.values()}
        return functools.partial(_read, arrays, places, start, min(stop, self.rows))


def _arrays(location: Location, files: Sequence[File]) -> dict[str, Stored]:
    _, root = filesystem(location)
    keys = {file.path[len(root) + 1 :]: replace(file, keys=()) for file in files}
    if not any(name in keys for name in _ROOTS):
        raise InputError(f"{location} is not a whole zarr store: it has no zarr.json or .zgroup")
    folders = {
        name: {key.partition("/")[2]: keys[key] for key in members}
        for name, members in itertools.groupby(sorted(keys), lambda key: key.partition("/")[0])
    }
    folders = {name: members for name, members in folders.items() if members.keys() & METADATA}
    with ThreadPoolExecutor(16) as pool:
        opened = dict(zip(folders, pool.map(Stored.open, folders.values()), strict=True))
    if not opened and Stored.open(keys) is not None:
        raise InputError(f"{location} is a single array: store it in a group, which names it")
    return {name: array for name in sorted(opened, key=_natural) if (array := opened[name])}


def _natural(name: str) -> list[Any]:
    return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", name))]


def _places(name: str, arrays: Mapping[str, Stored]) -> list[tuple[str, tuple[str, int | None]]]:
    array = arrays[name]
    if len(array.shape) == 1:
        return [(name, (name, None))]
    labels = arrays.get(array.dimensions[1]) if array.dimensions else None
    texts = range(array.shape[1]) if labels is None else labels.read(0, array.shape[1]).tolist()
    return [(f"{name}_{text}", (name, k)) for k, text in enumerate(texts)]


def _read(
    arrays: dict[str, Stored], places: dict[str, tuple[str, int | None]], start: int, stop: int
) -> pa.Table:
    values = {name: array.read(start, stop) for name, array in arrays.items()}
    columns = {}
    for column, (name, index) in places.items():
        own = values[name] if index is None else values[name][:, index]
        try:
            columns[column] = pa.array(
                own, pa.string() if own.dtype.kind in "OSU" else None, from_pandas=True
            )
        except (pa.ArrowException, TypeError):
            raise InputError(f"column {column!r} has the type {own.dtype}: drop it") from None
    return pa.table(columns)
