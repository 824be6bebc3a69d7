"""A 64-bit key for each row, from its content alone.

Registries rely on these keys to know which rows a stored version never saw, so they must stay
the same in every release, and for the same values in any file format, type or order.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from itl_dist._util.hashing import mix
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, numbers, sortable_times, texts

MISSING = np.uint64(2**64 - 1)


def row_keys(table: pa.Table, columns: Sequence[str]) -> Array:
    """Equal keys for rows that are equal in these columns."""
    keys = np.zeros(len(table), np.uint64)
    for name in sorted(columns):
        keys = mix(keys ^ value_bits(table[name], name))
    return keys


def below(keys: Array, share: float) -> Array:
    """Which keys lie in the lowest ``share`` of their range."""
    return np.asarray((keys >> 11) < int(share * 2**53))


def value_bits(values: pa.ChunkedArray, name: str) -> Array:
    """Equal integers for equal values, and `MISSING` for missing ones."""
    kind = kind_of(name, values.type)
    if kind == "category":
        coded = texts(values).combine_chunks().dictionary_encode()
        words = coded.dictionary.to_pylist()
        digests = b"".join(hashlib.blake2b(word.encode(), digest_size=8).digest() for word in words)
        found = np.append(np.frombuffer(digests, "<u8"), MISSING)
        if "" in words:  # CSV cannot tell empty text from none.
            found[words.index("")] = MISSING
        return np.asarray(found[coded.indices.fill_null(len(words)).to_numpy()])
    if kind == "timestamp":
        plain = np.rint(sortable_times(values, f"column {name!r}") * 86_400)
    else:  # Single precision is what survives a trip through any format.
        with np.errstate(over="ignore"):
            plain = numbers(values, f"column {name!r}").astype(np.float32).astype(np.float64)
    return np.where(np.isnan(plain), MISSING, (plain + 0.0).view(np.uint64))  # -0 + 0 is 0.
