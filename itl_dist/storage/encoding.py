"""The files of a dataset's zarr store, and the records that such files hold."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.codecs import BytesCodec, VLenUTF8Codec, ZstdCodec
from zarr.core.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from itl_dist._util.records import RECORDS, Array, import_modules
from itl_dist.storage.format import (
    FORMAT_VERSION,
    ROOT,
    Unreadable,
    checksum,
    digest,
    from_json,
    newer,
)
from itl_dist.storage.migration import MIGRATIONS

if TYPE_CHECKING:
    import xarray as xr

MAX_BYTES = 8 * 2**30
"""The most that a store's arrays may take in memory, so a damaged shape cannot exhaust it."""

_CODECS = {"bytes", "vlen-utf8", "zstd"}

# A record is registered when its module is imported.
for _package in (
    "model.bases",
    "model.steps",
    "calibration",
    "forecasting",
    "forecasting.features",
):
    import_modules(f"itl_dist.{_package}")


def serialize(dataset: "xr.Dataset") -> dict[str, bytes]:
    """The files of a dataset's zarr store, with one chunk to an array.

    Codecs are spelled out, so that the format does not follow zarr's defaults.
    """
    buffers: dict[str, Any] = {}
    for name, variable in dataset.variables.items():
        text = variable.dtype == object
        beside = [
            coordinate
            for coordinate in dataset[name].coords
            if coordinate != name and name in dataset.data_vars
        ]
        array = zarr.create_array(
            MemoryStore(buffers),
            name=str(name),
            shape=variable.shape,
            chunks=variable.shape,
            dtype=str if text else variable.dtype,
            serializer=VLenUTF8Codec() if text else BytesCodec(endian="little"),
            compressors=ZstdCodec(level=3),
            dimension_names=list(map(str, variable.dims)),
            attributes={"coordinates": " ".join(map(str, beside))} if beside else {},
            zarr_format=3,
            config={"write_empty_chunks": True},
        )
        array[...] = variable.values
    files = {key: buffer.to_bytes() for key, buffer in buffers.items()}
    members = {name: json.loads(files[f"{name}/{ROOT}"]) for name in dataset.variables}
    # This copy of the arrays' metadata lets xarray open the store with no listing or warning.
    inline = {"kind": "inline", "must_understand": False, "metadata": members}
    root = {"zarr_format": 3, "node_type": "group", "attributes": dataset.attrs}
    return files | {ROOT: json.dumps(root | {"consolidated_metadata": inline}).encode()}


def check_attributes(attributes: Mapping[str, Any]) -> None:
    """Refuse a root that is unfinished, too new or altered."""
    if attributes.get("incomplete"):
        raise Unreadable("its save was cut short")
    check_version(attributes)
    covered = {key: value for key, value in attributes.items() if key != "checksum"}
    if attributes.get("checksum") != digest(covered):
        raise Unreadable(f"the attributes in its {ROOT} fail their checksum")


def check_version(attributes: Mapping[str, Any]) -> None:
    """Refuse a later format, of which nothing else can be assumed."""
    version = attributes.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise newer(f"format version {version}")


def deserialize(attributes: Mapping[str, Any], files: Mapping[str, bytes]) -> Any:
    """The records of a store with these checked attributes, if its arrays' checksums hold."""
    store = MemoryStore(
        {key: Buffer.from_bytes(content) for key, content in files.items()}, read_only=True
    )
    arrays, room = {}, MAX_BYTES
    for name, expected in attributes["checksums"].items():
        if f"{name}/{ROOT}" not in files:
            raise Unreadable(f"the array {name!r} is missing")
        try:
            arrays[name] = _values(store, name, json.loads(files[f"{name}/{ROOT}"]), room)
        except Exception as error:  # Each codec and each version of zarr raises different errors.
            reason = " ".join(str(error).split())
            raise Unreadable(f"the array {name!r} is damaged: {reason}") from None
        if checksum(arrays[name]) != expected:
            raise Unreadable(f"the array {name!r} fails its checksum")
        room -= arrays[name].nbytes
    return _rebuild(attributes["content"], arrays, MIGRATIONS.get(attributes["format_version"], {}))


def _values(store: MemoryStore, name: str, metadata: dict[str, Any], room: int) -> Array:
    # Other codecs, and zarr's format 2, could unpickle.
    if (
        metadata["zarr_format"] != 3
        or not {codec["name"] for codec in metadata["codecs"]} <= _CODECS
    ):
        raise ValueError("its codecs are not those of a model")
    array = zarr.open_array(store, path=name, mode="r", zarr_format=3)
    if array.chunks != array.shape:
        raise ValueError("its shape is not that of its chunk")
    if math.prod(array.shape) * array.dtype.itemsize > room:
        raise ValueError(f"its shape takes the model past {MAX_BYTES >> 30} GiB")
    return np.array(array[...], object if array.dtype.kind in "OT" else None, order="C")


def _rebuild(node: Any, arrays: dict[str, Array], migrations: Mapping[str, Any]) -> Any:
    """The value of a node. ``migrations`` build the records of an older format."""
    match node:
        case {"record": name, "fields": fields} if name in migrations:
            values = {key: _rebuild(child, arrays, migrations) for key, child in fields.items()}
            return migrations[name](**values)
        case {"record": name, "fields": fields}:
            if name not in RECORDS:
                raise newer(f"the record {name!r}")
            if unknown := fields.keys() - {
                field.name for field in dataclasses.fields(RECORDS[name])
            }:
                raise newer(f"the field {min(unknown)!r} in the record {name!r}")
            values = {key: _rebuild(child, arrays, migrations) for key, child in fields.items()}
            try:
                return RECORDS[name](**values)
            except (TypeError, ValueError) as error:
                raise Unreadable(f"its record {name!r} is not valid: {error}") from None
        case {"tuple": items}:
            return tuple(_rebuild(item, arrays, migrations) for item in items)
        case {"array": values, "dtype": dtype, "shape": shape}:
            return np.array(from_json(values), dtype).reshape(shape)
        case {"variable": name}:
            return arrays[name]
        case {"json": value}:
            return from_json(value)
        case dict() if "$float" not in node:
            raise newer(f"a value of the kind {min(node, default='')!r}")
    return from_json(node)
