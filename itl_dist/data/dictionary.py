"""A column's known values in one Arrow array, and the search for other text among them."""

from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.records import Array, record
from itl_dist.data.spelling import can_be_booleans, loose_keys, value_matcher

_FEW = 8192
"""Arrow builds a hash table in every search, which is quickest only for so few values."""
_SLICE = 2**16


@record("dictionary")
class Dictionary:
    """Distinct values in Arrow's layout: the k-th is ``text[offsets[k] : offsets[k + 1]]``."""

    text: Annotated[Array, "text_byte"]
    offsets: Annotated[Array, "value_boundary"]

    def __post_init__(self) -> None:
        self.values.validate(full=True)  # Arrow trusts its offsets, and these may be a file's.

    @classmethod
    def of(cls, values: pa.Array) -> "Dictionary":
        """The dictionary of some distinct text, of which none is missing."""
        _, offsets, text = pa.concat_arrays([values.cast(pa.large_string())]).buffers()
        ends = np.frombuffer(offsets, np.int64, len(values) + 1)
        return cls(np.frombuffer(text, np.uint8, ends[-1]), ends)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getstate__(self) -> dict[str, object]:
        """The index travels along, so that no worker builds it again."""
        return {"text": self.text, "offsets": self.offsets, "_index": self._index}

    @cached_property
    def values(self) -> pa.Array:
        """The values, without a copy."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.text)]
        return pa.Array.from_buffers(pa.large_string(), len(self), buffers)

    def find(self, text: pa.ChunkedArray | pa.Array) -> Array:
        """Each row's position as a float, by the rules of `value_matcher`, or NaN."""
        if len(text) > _SLICE:
            starts = range(0, len(text), _SLICE)
            return np.concatenate([self.find(text[k : k + _SLICE]) for k in starts])
        if len(self) <= _FEW:
            exact = pc.index_in(text, self.values)
            found = np.asarray(exact.to_numpy(zero_copy_only=False), np.float64)
            if exact.null_count == text.null_count or len(self) == 0:
                return found
        coded = (text.combine_chunks() if hasattr(text, "chunks") else text).dictionary_encode()
        found = np.append(self._find_distinct(coded.dictionary), np.nan)
        return np.asarray(found[coded.indices.fill_null(-1).to_numpy()])

    def _find_distinct(self, asked: pa.Array) -> Array:
        """Only a value that resembles a known one without being equal to it is seen by Python."""
        (hashes, order), keys = self._index, _hashes(asked)
        rising, first = np.argsort(keys), np.empty(len(keys), np.intp)
        first[rising] = np.searchsorted(hashes[:-1], keys[rising])  # In order, for the cache.
        equal = pc.equal(self.values.take(order[first]), asked).to_numpy(zero_copy_only=False)
        found = np.where(equal, order[first], np.nan)
        if len(near := np.flatnonzero(~equal & (hashes[first] == keys))):
            ends = zip(first[near], np.searchsorted(hashes, keys[near], "right"), strict=True)
            rivals = np.unique(np.concatenate([order[start:stop] for start, stop in ends]))
            match = value_matcher(self.values.take(rivals).to_pylist(), self._booleans)
            places = map(match, asked.take(near).to_pylist())
            found[near] = [np.nan if place is None else rivals[place] for place in places]
        return found

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        """The sorted hashes of the values' `loose_keys`, and the position of each."""
        starts = range(0, max(len(self), 1), _SLICE)
        hashes = np.concatenate([_hashes(self.values[k : k + _SLICE]) for k in starts])
        order = np.argsort(hashes).astype(np.int32)
        return hashes[order], order

    @cached_property
    def _booleans(self) -> bool:
        return len(self) <= _FEW and can_be_booleans(self.values.to_pylist())


def _hashes(values: pa.Array) -> Array:
    return np.asarray(pd.util.hash_array(loose_keys(values), categorize=False))
