"""What constraints cost where they are true, beside LightGBM under the same constraints.

    python -m benchmarks.monotone [--train N ...] [--test N] [--columns 1 4 8]

The rows are simulated. Every quantile rises or falls with the first eight of ten columns: smoothly,
in a sharp step, along a long tail, and through products with free and with constrained columns.
Times are CPU time on one thread, and each figure is a ratio to the same fit with no constraint.

LightGBM refuses constraints with its quantile loss. So it fits the mean of the target's logarithm,
and adds the quantiles of its held-out residuals, which is the true form of these rows.
"""

import argparse
import time
import timeit
from collections.abc import Callable

import lightgbm
import numpy as np

from benchmarks.suite import LEVELS, pinball
from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.records import Array

SIGNS = 1, 1, 1, 1, -1, 1, 1, -1, 0, 0
EXPLAINED_ROWS = 20


def simulate(rows: int, seed: int) -> tuple[Array, Array]:
    """Ten columns, and a positive target whose spread grows with its middle."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, len(SIGNS)))
    X[:, 2] = rng.lognormal(size=rows)
    x = X.T
    first = x[0] ** 2 + 0.5 * (x[1] > 0.37) + 0.3 * np.log1p(x[2]) + x[3] * x[8]
    second = -0.5 * np.sqrt(x[4]) + 0.6 * x[5] * x[6] - 0.2 * np.tanh(8 * x[7] - 4)
    return X, np.exp(first + second + 0.3 * np.sin(6 * x[9])) * rng.gamma(10, 0.1, rows)


def boosted(X: Array, y: Array, signs: list[int], test: Array) -> Array:
    """LightGBM's quantiles for the test rows."""
    cut, target = len(X) // 5, np.log(y)
    held, rest = (lightgbm.Dataset(X[part], target[part]) for part in np.s_[:cut, cut:])
    settings = {
        "learning_rate": 0.05,
        "monotone_constraints": signs,
        "monotone_constraints_method": "intermediate",
        "early_stopping_round": 30,
        "num_threads": 1,
        "verbose": -1,
    }
    model = lightgbm.train(settings, rest, 2000, [held])
    residuals = target[:cut] - model.predict(X[:cut], num_threads=1)
    return np.exp(model.predict(test, num_threads=1)[:, None] + np.quantile(residuals, LEVELS))


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of some runs."""
    return min(timeit.repeat(work, timer=time.process_time, repeat=repeats, number=1))


def measure(columns: int, train: int, test: int) -> Array:
    """Our loss, LightGBM's, and the seconds to fit, to score many rows and one, and to explain."""
    signs = [sign * (j < columns) for j, sign in enumerate(SIGNS)]
    (X, y), (new, truth) = simulate(train, 0), simulate(test, 1)
    model = InfiniteQuantileRegressor(monotonic_cst=signs if columns else None, n_jobs=1)
    times = [
        seconds(lambda: model.fit(X, y), 1),
        seconds(lambda: model.predict(new, LEVELS)) / test,
        seconds(lambda: model.predict(new[:1]), 100),
        seconds(lambda: model.explain(new[:EXPLAINED_ROWS])) / EXPLAINED_ROWS,
    ]
    answers = model.predict(new, LEVELS), boosted(X, y, signs, new)
    return np.array([*(pinball(truth, each) for each in answers), *times])


def main() -> None:
    """Print a table for each size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", type=int, nargs="+", default=[10_000, 400_000], help="rows")
    parser.add_argument("--test", type=int, default=30_000, help="rows to score")
    parser.add_argument("--columns", type=int, nargs="+", default=[1, 4, 8], choices=range(1, 9))
    options = parser.parse_args()
    measure(1, 1500, 100)  # Compiles.
    for train in options.train:
        loss, peer, *times = measure(0, train, options.test)
        print(
            f"\n{train:,} rows with no constraint: loss {loss:.4f}, fit {times[0]:.1f} s, "
            f"{1e6 * times[1]:.1f} µs a row, {1e3 * times[2]:.2f} ms for one row, "
            f"{1e3 * times[3]:.1f} ms to explain one\n"
        )
        print("| Constrained columns | Loss | LightGBM's | Fit | Many rows | One row | Explain |")
        print("|---" * 7 + f"|\n| 0 | 1.000 | {peer / loss:.3f} |" + " 1.00 |" * 4)
        for columns in options.columns:
            ratios = measure(columns, train, options.test) / [loss, loss, *times]
            cells = [f"{ratio:.{3 if k < 2 else 2}f}" for k, ratio in enumerate(ratios)]
            print(f"| {columns} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
