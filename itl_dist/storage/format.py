"""What identifies a store and proves it whole. docs/reference/format.md specifies all of it.

Checksums cover values, never the bytes that a library chose for them.
"""

import hashlib
import json
import math
from typing import Any

import numpy as np

from itl_dist._util.errors import StoreError
from itl_dist._util.records import Array

FORMAT = "itl-dist"
FORMAT_VERSION = 3
ROOT = "zarr.json"


class Unreadable(StoreError):
    """A store that is absent, damaged or too new, on storage that works."""


def newer(what: str) -> Unreadable:
    """The error for something that this release has never heard of."""
    return Unreadable(f"it has {what}, which needs a newer release of itl-dist")


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, with sorted keys, no spaces and ASCII escapes."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def checksum(array: Array) -> str:
    """The SHA-256 of an array's type, shape and little-endian values in row order."""
    if array.dtype == object:
        return digest(array.tolist())
    found = hashlib.sha256(f"{array.dtype.name} {','.join(map(str, array.shape))} ".encode())
    found.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).tobytes())
    return found.hexdigest()


def to_json(value: Any) -> Any:
    """The value in strict JSON, which has no NumPy types and no number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise StoreError(f"a value of the type {type(value).__name__} cannot be stored")


def from_json(value: Any) -> Any:
    """The inverse of `to_json`, with lists for all sequences."""
    match value:
        case {"$float": "nan" | "inf" | "-inf" as text}:
            return float(text)
        case dict():
            return {key: from_json(item) for key, item in value.items()}
        case list():
            return [from_json(item) for item in value]
    return value
