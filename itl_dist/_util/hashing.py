"""Numbers that look random, but follow from their arguments alone."""

import numpy as np

from itl_dist._util.records import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def mix(bits: Array) -> Array:
    """The SplitMix64 step, after which each bit depends on all the others."""
    return _scramble(bits + _GOLDEN)


def uniform(numbers: Array, seed: int) -> Array:
    """A value in [0, 1) for each integer: its term of the seed's SplitMix64 sequence."""
    offset = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return np.asarray((_scramble(numbers.astype(np.uint64) * _GOLDEN + offset) >> 11) / 2.0**53)


def _scramble(bits: Array) -> Array:
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> 31))


def even_offsets(count: int) -> Array:
    """Numbers in [0, 1) of which any run is evenly spread: multiples of the golden ratio."""
    return np.arange(count) * 0.6180339887498949 % 1


def row_hashes(matrix: Array) -> Array:
    """An integer (n,) for each row of floats, which is equal for rows with equal bits."""
    multipliers = np.random.default_rng(0).integers(2**64, size=matrix.shape[1], dtype=np.uint64)
    # Small whole numbers differ only in their high bits, which a product would lose.
    bits = np.asarray(matrix, np.float64).byteswap().view(np.uint64)
    return np.asarray(np.einsum("ij,j->i", bits, multipliers))
