"""What constraints cost where they are true: pinball loss, time to fit, and time to score.

    python -m benchmarks.monotone [--train N] [--test N] [--columns 1 2 3 4]

The rows are simulated. Every quantile rises with the first four columns: smoothly, in a sharp
step, along a long tail, and through a product. Figures are ratios to the same fit with no
constraint, in CPU time on one thread.
"""

import argparse
import time

import numpy as np

from benchmarks.suite import LEVELS, pinball
from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.records import Array


def simulate(rows: int, seed: int) -> tuple[Array, Array]:
    """Six columns, and a positive target whose spread grows with its middle."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 6))
    X[:, 2] = rng.lognormal(size=rows)
    rising = X[:, 0] ** 2 + 0.5 * (X[:, 1] > 0.37) + 0.3 * np.log1p(X[:, 2]) + X[:, 3] * X[:, 4]
    return X, np.exp(rising + 0.3 * np.sin(6 * X[:, 5])) * rng.gamma(10, 0.1, rows)


def measure(columns: int, train: int, test: int) -> Array:
    """The loss, the seconds to fit, and the seconds to score many rows and one."""
    model = InfiniteQuantileRegressor(monotonic_cst=dict.fromkeys(range(columns), 1), n_jobs=1)
    X, y = simulate(test, 1)
    times = [time.process_time()]
    model.fit(*simulate(train, 0)).predict(X[:1])
    times.append(time.process_time())
    quantiles = model.predict(X, LEVELS)
    times.append(time.process_time())
    for row in X[:100]:
        model.predict(row[None])
    times.append(time.process_time())
    return np.r_[pinball(y, quantiles), np.diff(times) / [1, test, 100]]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, default=10_000, help="training rows")
    parser.add_argument("--test", type=int, default=3000, help="rows to score")
    parser.add_argument("--columns", type=int, nargs="+", default=[1, 2, 3, 4])
    options = parser.parse_args()
    measure(1, 600, 100)  # Compiles.
    free = measure(0, options.train, options.test)
    print(
        f"No constraint: loss {free[0]:.4f}, fit {free[1]:.1f} s, {1e6 * free[2]:.1f} µs a row, "
        f"{1e3 * free[3]:.2f} ms for one row\n"
    )
    print("| Constrained columns | Pinball loss | Fit | Many rows | One row |\n" + "|---" * 5 + "|")
    for columns in options.columns:
        loss, fit, many, one = measure(columns, options.train, options.test) / free
        print(f"| {columns} | {loss:.3f} | {fit:.2f} | {many:.0f} | {one:.1f} |", flush=True)


if __name__ == "__main__":
    main()
