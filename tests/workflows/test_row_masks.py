"""Flags on disk behave as a boolean array would, and cost the driver no memory."""

import pickle
import tracemalloc

import numpy as np
import pytest

from itl_dist.executors.blocks import boundaries
from itl_dist.workflows.retrain.row_masks import RowFlags


@pytest.mark.parametrize("rows", [1, 8, 9, 203])
def test_flags_match_an_array_wherever_the_blocks_are_cut(rows):
    rng, bits, expected = np.random.default_rng(rows), RowFlags(rows), np.zeros(rows, bool)
    for _ in range(100):
        start, stop = np.sort(rng.integers(0, rows + 1, 2))
        chosen = start + np.flatnonzero(rng.random(stop - start) < 0.7)
        expected[chosen] = rng.random(len(chosen)) < 0.5
        bits.put(chosen, expected[chosen])
        start, stop = np.sort(rng.integers(0, rows + 1, 2))
        read = pickle.loads(pickle.dumps(bits.reader(start, stop)))
        np.testing.assert_array_equal(read(), expected[start:stop])
        assert bits.count() == expected.sum()


def test_readers_hold_no_flags_and_each_carries_only_its_rows():
    rows = 200_000_000
    spans = boundaries(rows, 8)
    tracemalloc.start()
    try:
        bits = RowFlags(rows)
        bits.put(np.array([rows - 1]), True)
        readers = [bits.reader(*it) for it in spans]
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < rows / 8 / 20
    assert len(pickle.dumps(readers[-1])) < 1.1 * rows / 8 / len(spans)
    assert readers[-1]()[-1]
    assert bits.count() == 1
