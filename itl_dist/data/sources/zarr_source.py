"""A zarr group as a table: each array holds a column, or one for each index of its second axis."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.locations import Location, filesystem
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist.data.columns import listing, require
from itl_dist.data.sources.formats import Format
from itl_dist.data.sources.listing import fingerprint, list_files
from itl_dist.data.sources.zarr_arrays import ROOTS, ZarrArray, open_arrays


@dataclass(frozen=True)
class ZarrSource:
    """A `Source` over a frozen list of chunks.

    ``origins`` gives each column's array, and its index on the second axis if there is one.
    """

    rows: int
    arrays: dict[str, ZarrArray]
    origins: dict[str, tuple[str, int | None]]
    fingerprint: str

    @classmethod
    def open(cls, location: Location, monitor: Monitor) -> "ZarrSource":
        """Read the metadata of the group's arrays, in either zarr format."""
        files = list_files(location, hidden=True)
        _, root = filesystem(location)
        opened = open_arrays(str(location), {file.path[len(root) + 1 :]: file for file in files})
        found = {name: opened[name] for name in sorted(opened, key=_natural)}
        # Labels of a second axis are as long as that axis, and are not a column.
        label_axes = {array.dimensions[1] for array in found.values() if len(array.dimensions) == 2}
        arrays = {name: array for name, array in found.items() if name not in label_axes}
        if "index" in arrays and _is_row_numbers(arrays["index"]):
            del arrays["index"]
        if deep := [name for name, array in found.items() if len(array.shape) > 2]:
            raise InputError(f"{location}: the array {deep[0]!r} has more than two dimensions")
        if not arrays:
            raise InputError(f"{location} holds no array of one or two dimensions")
        (first, rows), *rest = ((name, array.shape[0]) for name, array in arrays.items())
        for name, size in rest:
            if size != rows:
                raise InputError(f"{location}: {first!r} has {rows:,} rows, but {name!r} {size:,}")
        origins = [origin for name in arrays for origin in _origins(name, found)]
        if repeated := [name for name, n in Counter(name for name, _ in origins).items() if n > 1]:
            raise InputError(f"{location}: the column name {repeated[0]!r} is repeated")
        # zarr stores no chunk that holds only the fill value, so a gap need not be a fault.
        if gaps := [repr(name) for name, array in arrays.items() if array.has_gaps]:
            template = (
                "{location}: some chunks of {arrays} are not stored, and are read as the "
                "fill value, such as 0: if they held other values, the store is incomplete"
            )
            monitor.notice(
                Notice.of("absent_chunks", template, location=location, arrays=listing(gaps))
            )
        return cls(rows, arrays, dict(origins), fingerprint(files))

    @property
    def columns(self) -> list[str]:
        return list(self.origins)

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        require(self.columns, columns)
        origins = {name: self.origins[name] for name in columns}
        arrays = {name: self.arrays[name].around(start, stop) for name, _ in origins.values()}
        return functools.partial(_read, arrays, origins, start, min(stop, self.rows))


ZARR = Format(
    lambda given: given.location.rstrip("/").endswith(".zarr") or given.holds(*ROOTS),
    lambda given: ZarrSource.open(given.location, given.monitor),
)


def _is_row_numbers(array: ZarrArray) -> bool:
    return array.dimensions == (array.name,) and array.read(0, 1).dtype.kind == "i"


def _natural(name: str) -> list[Any]:
    return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", name))]


def _origins(
    name: str, arrays: Mapping[str, ZarrArray]
) -> list[tuple[str, tuple[str, int | None]]]:
    array = arrays[name]
    if len(array.shape) == 1:
        return [(name, (name, None))]
    labels = arrays.get(array.dimensions[1])
    texts = range(array.shape[1]) if labels is None else labels.read(0, array.shape[1]).tolist()
    return [(f"{name}_{text}", (name, k)) for k, text in enumerate(texts)]


def _read(
    arrays: dict[str, ZarrArray], origins: dict[str, tuple[str, int | None]], start: int, stop: int
) -> pa.Table:
    values = {name: array.read(start, stop) for name, array in arrays.items()}
    columns = {}
    for column, (name, index) in origins.items():
        cells = values[name] if index is None else values[name][:, index]
        try:
            dtype = pa.string() if cells.dtype.kind in "OSU" else None
            columns[column] = pa.array(cells, dtype, from_pandas=True)
        except (pa.ArrowException, TypeError):
            raise InputError(f"column {column!r} has the type {cells.dtype}: drop it") from None
    return pa.table(columns)
