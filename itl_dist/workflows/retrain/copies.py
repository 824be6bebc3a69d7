"""Distinct keys for equal rows, counted on disk so that memory does not grow with the rows."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from itl_dist._util.hashing import mix
from itl_dist._util.records import Array

BUCKET_KEYS = 2**20

Span = tuple[int, int]
Keyed = tuple[Array, Array]
"""The numbers of some rows, and their keys."""


def numbered(blocks: Iterable[Keyed], rows: int) -> Iterator[Keyed]:
    """New keys for blocks of about ``rows`` keys in all. The k-th copy always gets the same one."""
    buckets = rows // BUCKET_KEYS + 1
    edges = np.arange(buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    with tempfile.TemporaryFile() as raw, tempfile.TemporaryFile() as tallies:
        sizes, cuts, written = [], [], 0
        for numbers, keys in blocks:
            distinct, counts = np.unique(keys, return_counts=True)
            raw.writelines([numbers.tobytes(), keys.tobytes()])
            tallies.write(np.column_stack([distinct, counts.astype(np.uint64)]).tobytes())
            sizes.append(len(keys))
            cuts.append(written + np.append(np.searchsorted(distinct, edges), len(distinct)))
            written += len(distinct)
        for k in range(buckets):
            _accumulate(tallies, [(cut[k], cut[k + 1]) for cut in cuts])
        raw.seek(0)
        for size, cut in zip(sizes, cuts, strict=True):
            numbers, keys = (
                np.frombuffer(raw.read(8 * size), dtype) for dtype in (np.int64, np.uint64)
            )
            distinct, before = _read(tallies, (cut[0], cut[-1])).T
            copy = before[np.searchsorted(distinct, keys)] + _earlier(keys, np.ones_like(keys))
            yield numbers, mix(mix(keys) ^ copy)


def first_key(keys: Array) -> Array:
    """The keys that `numbered` gives to first copies."""
    return mix(mix(keys))


def _accumulate(tallies: IO[bytes], spans: list[Span]) -> None:
    """Replace each block's count of a key with the count in the blocks before it."""
    parts = [_read(tallies, span) for span in spans]
    pairs = np.concatenate(parts)
    pairs[:, 1] = _earlier(pairs[:, 0], pairs[:, 1])
    ends = itertools.accumulate(map(len, parts))
    for (start, stop), end in zip(spans, ends, strict=True):
        tallies.seek(16 * start)
        tallies.write(pairs[end - (stop - start) : end].tobytes())


def _read(tallies: IO[bytes], span: Span) -> Array:
    """Pairs of a key and its count, shaped (n, 2)."""
    tallies.seek(16 * span[0])
    return np.frombuffer(tallies.read(16 * (span[1] - span[0])), np.uint64).reshape(-1, 2)


def _earlier(keys: Array, counts: Array) -> Array:
    """For each entry, the total count of the earlier entries with its key."""
    order, found = np.argsort(keys, kind="stable"), np.empty_like(counts)
    totals = np.cumsum(counts[order]) - counts[order]
    found[order] = totals - totals[np.searchsorted(keys[order], keys[order])]
    return found
