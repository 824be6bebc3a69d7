"""A tree of records as an xarray Dataset. No code is stored."""

import dataclasses
import functools
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

import numpy as np

from itl_dist._util.records import RECORDS, Array, StoredAs
from itl_dist.storage.format import FORMAT, FORMAT_VERSION, checksum, digest, to_json

if TYPE_CHECKING:
    import xarray as xr

Path = tuple[str, ...]


class _Variable(NamedTuple):
    path: Path
    dimensions: list[str]
    values: Array


def to_dataset(value: Any, **attributes: Any) -> "xr.Dataset":
    """Named arrays become variables, and all else a JSON tree in the attribute ``content``."""
    import xarray as xr  # It is slow to import, and loading does without it.

    found: dict[str, _Variable] = {}
    content = _flatten(value, (), None, found)
    checksums = {name: checksum(array.values) for name, array in found.items()}
    attrs = {"format": FORMAT, "format_version": FORMAT_VERSION, **attributes}
    attrs = to_json(attrs | {"content": content, "checksums": checksums})
    names = _dimension_names(list(found.values()))
    variables = {
        name: xr.Variable(
            [names[array.path, d] for d in array.dimensions], array.values, fastpath=True
        )
        for name, array in found.items()
    }
    return xr.Dataset(variables, attrs=attrs | {"checksum": digest(attrs)})


def _flatten(value: Any, path: Path, dims: list[str] | None, out: dict[str, _Variable]) -> Any:
    if dataclasses.is_dataclass(value):
        name = next(name for name, cls in RECORDS.items() if cls is type(value))
        fields = {
            key: _flatten(getattr(value, key), (*path, *filter(None, [stored_as])), named, out)
            for key, (stored_as, named) in _annotations(name).items()
        }
        return {"record": name, "fields": fields}
    if isinstance(value, tuple):
        return {
            "tuple": [_flatten(item, (*path, str(k)), dims, out) for k, item in enumerate(value)]
        }
    if isinstance(value, dict | list):
        return {"json": value}
    if not isinstance(value, np.ndarray):
        return value
    value = value.astype(object) if value.dtype.kind in "TU" else value
    if dims is None or value.size == 0:
        return {"array": value.ravel(), "dtype": value.dtype.name, "shape": value.shape}
    for name, stored in out.items():
        if stored.values is value:  # Several targets share their largest arrays.
            return {"variable": name}
    name = "_".join(path)
    if name in out:
        raise ValueError(f"two arrays would be stored as {name!r}")
    out[name] = _Variable(path, dims, value)
    return {"variable": name}


@functools.cache
def _annotations(record: str) -> dict[str, tuple[str, list[str] | None]]:
    """Each field's name in the names of variables, and its dimensions if it has named ones."""
    hints, found = get_type_hints(RECORDS[record], include_extras=True), {}
    for field in dataclasses.fields(RECORDS[record]):
        notes = getattr(hints[field.name], "__metadata__", ())
        name = next((str(note) for note in notes if isinstance(note, StoredAs)), field.name)
        dimensions = next((note.split() for note in notes if type(note) is str), None)
        found[field.name] = name, dimensions
    return found


def _dimension_names(variables: list[_Variable]) -> dict[tuple[Path, str], str]:
    """One name can have only one size, so a dimension may take its record's path as a prefix.

    The plain name goes to the size of the arrays nearest the root, if these agree.
    """
    uses: dict[str, dict[Path, int]] = defaultdict(dict)
    for path, dimensions, values in variables:
        for dimension, size in zip(dimensions, values.shape, strict=True):
            uses[dimension][path] = size
    names = {}
    for dimension, sizes in uses.items():
        depth = min(map(len, sizes))
        nearest = {size for path, size in sizes.items() if len(path) == depth}
        for path, size in sizes.items():
            beside = {n for other, n in sizes.items() if other[:-1] == path[:-1]}
            prefix = () if nearest == {size} else path[:-1] if beside == {size} else path
            names[path, dimension] = "_".join((*prefix, dimension))
    return names
