"""What prediction costs: one row, 99 levels against one, and models of few and of many rows.

    python -m benchmarks.scoring [--small N] [--large N] [--rows N] [--repeats N]

The rows are simulated. The number of trees, leaves and centres is fixed, and one thread scores.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.fused import best_seconds
from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.records import Array

LEVELS = np.arange(1, 100) / 100
KERNELS = {
    "512 centres": {"kernel": "laplace", "n_centers": 512},
    "150 trees of 63 leaves, 256 centres": {
        "kernel": "partition+laplace",
        "n_trees": 150,
        "n_leaves": 63,
        "n_centers": 256,
    },
}
HEADER = [
    "Kernel",
    "Training rows",
    "Model, kB",
    "One row, ms",
    "One level, µs a row",
    "99 levels, µs a row",
    "99 levels to one",
    "Size to the small model's",
    "Time to the small model's",
]


def simulate(rows: int, seed: int) -> tuple[Array, Array]:
    """Eight columns, and a target with a curved middle and a varying spread."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 8))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + np.exp(X[:, 3] / 2) * rng.normal(size=rows)


def stored_bytes(model: InfiniteQuantileRegressor) -> int:
    """The size of the model's store."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.zarr"))
        return sum(it.stat().st_size for it in Path(folder).rglob("*") if it.is_file())


def median_row_seconds(model: InfiniteQuantileRegressor, X: Array) -> float:
    """The typical time to answer one row of an array."""
    calls = [functools.partial(model.predict, row[None]) for row in X[:200]]
    return float(np.median(best_seconds(calls, 1)))


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", type=int, default=10_000, help="training rows")
    parser.add_argument("--large", type=int, default=1_000_000, help="training rows")
    parser.add_argument("--rows", type=int, default=200_000, help="rows to score")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    X, counts = simulate(options.rows, 1)[0], (options.small, options.large)
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    for name, settings in KERNELS.items():
        fitted = [InfiniteQuantileRegressor(**settings).fit(*simulate(it, 0)) for it in counts]
        models = [model.set_params(n_jobs=1) for model in fitted]
        runs = [functools.partial(it.predict, X, at) for it in models for at in (0.5, LEVELS)]
        times = np.reshape(best_seconds(runs, options.repeats), (2, 2)) * 1e6 / len(X)
        sizes = [stored_bytes(model) for model in models]
        for count, model, size, (one, many) in zip(counts, models, sizes, times, strict=True):
            figures = 1e3 * median_row_seconds(model, X), one, many, many / one
            cells = (f"{it:.2f}" for it in (*figures, size / sizes[0], one / times[0, 0]))
            print(f"| {name} | {count:,} | {size / 1e3:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
