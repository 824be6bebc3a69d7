"""A tree of records as an xarray Dataset, and back. No code is stored, and none is run."""

import dataclasses
import functools
import hashlib
import json
from typing import Any, get_type_hints

import numpy as np
import xarray as xr

from itl_dist.errors import StoreError
from itl_dist.records import RECORDS, Array

FORMAT = "itl-dist"
FORMAT_VERSION = 1


def to_dataset(value: Any, **attributes: Any) -> xr.Dataset:
    """Named arrays become variables, and all else a JSON tree in the attribute ``content``."""
    variables: dict[str, xr.Variable] = {}
    content = _flatten(value, "", None, variables)
    checksums = {name: _checksum(variable.values) for name, variable in variables.items()}
    attrs = {"format": FORMAT, "format_version": FORMAT_VERSION, **attributes}
    attrs = json.loads(json.dumps(attrs | {"content": content, "checksums": checksums}))
    return xr.Dataset(variables, attrs=attrs | {"checksum": _digest(attrs)})


def from_dataset(dataset: xr.Dataset) -> Any:
    """The tree that was stored, if every checksum holds."""
    attrs = dict(dataset.attrs)
    if attrs.pop("checksum", None) != _digest(attrs):
        raise StoreError("its attributes fail their checksum")
    arrays = {}
    for name, expected in attrs["checksums"].items():
        if name not in dataset.variables:
            raise StoreError(f"the array {name!r} is missing")
        try:
            array = dataset[name].values
        except (ValueError, RuntimeError) as error:
            raise StoreError(f"the array {name!r} fails its checksum: {error}") from None
        arrays[name] = np.array(array, object if array.dtype.kind in "OTU" else None, order="C")
        if _checksum(arrays[name]) != expected:
            raise StoreError(f"the array {name!r} fails its checksum")
    return _rebuild(attrs["content"], arrays)


def _flatten(value: Any, path: str, dims: list[str] | None, out: dict[str, xr.Variable]) -> Any:
    if dataclasses.is_dataclass(value):
        name = next(name for name, cls in RECORDS.items() if cls is type(value))
        fields = {
            key: _flatten(getattr(value, key), f"{path}_{key}".lstrip("_"), named, out)
            for key, named in _dimensions(name).items()
        }
        return {"record": name, "fields": fields}
    if isinstance(value, tuple):
        return {"tuple": [_flatten(it, f"{path}_{k}", dims, out) for k, it in enumerate(value)]}
    if isinstance(value, dict | list):
        return {"json": value}
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    if dims is None or value.size == 0:
        return {"array": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    sizes = {dim: size for variable in out.values() for dim, size in variable.sizes.items()}
    # Two arrays share a dimension's name only if they share its size.
    pairs = zip(dims, value.shape, strict=True)
    out[path] = xr.Variable([d if sizes.get(d, n) == n else f"{d}_of_{n}" for d, n in pairs], value)
    return {"variable": path}


def _rebuild(node: Any, arrays: dict[str, Array]) -> Any:
    match node:
        case {"record": name, "fields": fields}:
            if name not in RECORDS:
                raise StoreError(f"it holds a {name!r}, which needs a newer release of itl-dist")
            return RECORDS[name](**{key: _rebuild(it, arrays) for key, it in fields.items()})
        case {"tuple": items}:
            return tuple(_rebuild(it, arrays) for it in items)
        case {"array": values, "dtype": dtype, "shape": shape}:
            return np.array(values, dtype).reshape(shape)
        case {"variable": name}:
            return arrays[name]
        case {"json": value}:
            return value
    return node


@functools.cache
def _dimensions(record: str) -> dict[str, list[str] | None]:
    cls = RECORDS[record]
    hints = get_type_hints(cls, include_extras=True)
    notes = {
        it.name: getattr(hints[it.name], "__metadata__", None) for it in dataclasses.fields(cls)
    }
    return {name: note and note[0].split() for name, note in notes.items()}


def _checksum(array: Array) -> str:
    if array.dtype == object:
        return _digest(array.tolist())
    header = f"{array.dtype.name} {list(array.shape)} ".encode()
    return hashlib.sha256(
        header + array.astype(array.dtype.newbyteorder("<")).tobytes()
    ).hexdigest()


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
