"""The fused pass against the same pass in NumPy and SciPy, and on two threads against one.

    python -m benchmarks.fused [--rows N] [--repeats N]

Both forms get their features ready-made and in float32, and work on chunks that fit the cache.
"""

import argparse
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from itl_dist._util.records import Array
from itl_dist.compute.products import aligned
from itl_dist.executors.blocks import Block
from itl_dist.executors.objective import Query
from itl_dist.executors.threads import LocalBlocks
from itl_dist.model.bases.base import Features
from itl_dist.model.fitted import CHUNK_ROWS
from itl_dist.model.tasks.quantile import pinball

ANCHORS, RANK, BLOCKS = 24, 8, 8
FLOAT = np.dtype("float32")
SHAPES = {
    "64 trees of 1,023 leaves": (64, 1023, 0),
    "300 trees of 100 leaves": (300, 100, 0),
    "Nyström, 512 centres": (0, 0, 512),
}


def best_seconds(runs: list[Callable[[], object]], repeats: int) -> list[float]:
    """Each run's least time. They take turns, so that a slow spell of the machine hits all."""
    times = np.empty((repeats + 1, len(runs)))
    for repeat in range(repeats + 1):
        for k, run in enumerate(runs):
            started = time.perf_counter()
            run()
            times[repeat, k] = time.perf_counter() - started
    return times[1:].min(axis=0).tolist()  # The first round compiles.


@dataclass(frozen=True)
class ReadyChunk:
    """Stands in for a block's chunk, with features that no basis computed."""

    rows: Array
    features: Features

    def open(self) -> tuple[Array, Features]:
        """See `Chunk`."""
        return self.rows, self.features


def random_chunk(trees: int, leaves: int, centers: int, rng: np.random.Generator) -> ReadyChunk:
    """Rows in uniformly random leaves, which is the worst case for the cache."""
    features = Features(
        rng.integers(0, max(leaves, 1), (trees, CHUNK_ROWS), np.uint16),
        np.arange(trees) * leaves,
        rng.random((CHUNK_ROWS, centers), FLOAT),
    )
    rows = np.array([rng.standard_normal(CHUNK_ROWS), np.zeros(CHUNK_ROWS), np.ones(CHUNK_ROWS)])
    return ReadyChunk(rows, features)


def as_matrix(features: Features, size: int) -> Array | sparse.csr_array:
    """Φ for NumPy or SciPy."""
    trees, rows = features.leaves.shape
    if not trees:
        return features.dense
    columns = (features.leaves.T + features.offsets).astype(np.int32).ravel()
    starts = np.arange(rows + 1, dtype=np.int32) * trees
    return sparse.csr_array((np.ones(len(columns), FLOAT), columns, starts), (rows, size))


def plain_pass(chunks: list[tuple[Array, Array]], query: Query) -> tuple[float, Array, Array]:
    """The smoothed pinball loss of (Φ, rows) pairs, and its gradients in W and b."""
    level, mass, bias = query.anchors.T.astype(FLOAT)
    loss, gradient, bias_gradient = 0.0, np.zeros_like(query.coefficients), np.zeros(ANCHORS)
    for matrix, rows in chunks:
        y, width, weight = rows[:, :, None]
        reach = np.maximum(width, query.smoothing)
        miss = matrix @ query.coefficients @ query.level_features.T + bias - y
        sign = np.clip(miss / reach, -1, 1)
        slope = 0.5 * sign + (0.5 - level)
        loss += float(weight[:, 0] @ (slope * miss + 0.25 * reach * (1 - sign * sign)) @ mass)
        pull = slope * weight * mass
        gradient += matrix.T @ (pull @ query.level_features)
        bias_gradient += pull.sum(axis=0)
    return loss, gradient, bias_gradient


def compare(shape: tuple[int, int, int], rows: int, repeats: int) -> list[float]:
    """Nanoseconds a row: in NumPy and SciPy, fused on one thread, and fused on two."""
    rng, size = np.random.default_rng(0), shape[0] * shape[1] + shape[2]
    per_block = max(1, round(rows / CHUNK_ROWS / BLOCKS))
    chunks = [random_chunk(*shape, rng) for _ in range(per_block * BLOCKS)]
    blocks = [Block(chunks[k::BLOCKS], []) for k in range(BLOCKS)]
    pairs = [(as_matrix(it.features, size), it.rows.astype(FLOAT)) for it in chunks]
    coefficients = aligned((size, RANK), FLOAT)
    coefficients[:] = rng.normal(0, 0.02, coefficients.shape)
    levels = (np.arange(ANCHORS) + 0.5) / ANCHORS
    anchors = np.column_stack([levels, np.full(ANCHORS, 1 / ANCHORS), levels - 0.5])
    query = Query(coefficients, rng.random((ANCHORS, RANK), FLOAT), anchors, (pinball,), 0.1, False)

    fused, (loss, gradient, _) = LocalBlocks(blocks).reduce(query), plain_pass(pairs, query)
    np.testing.assert_allclose(fused.loss, loss, rtol=1e-4)
    np.testing.assert_allclose(fused.gradient, gradient, atol=1e-3 * np.abs(gradient).max())

    runs = [functools.partial(LocalBlocks(blocks, threads).sums, query) for threads in (1, 2)]
    seconds = best_seconds([lambda: plain_pass(pairs, query), *runs], repeats)
    return [1e9 * it / (len(chunks) * CHUNK_ROWS) for it in seconds]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    print("| Features | NumPy/SciPy, ns a row | Fused, ns a row | Speed-up | Two threads to one |")
    print("|---|---|---|---|---|")
    with threadpool_limits(1):
        for name, shape in SHAPES.items():
            plain, one, two = compare(shape, options.rows, options.repeats)
            print(f"| {name} | {plain:.0f} | {one:.0f} | {plain / one:.1f} | {one / two:.2f} |")


if __name__ == "__main__":
    main()
