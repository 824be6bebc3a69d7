"""Simulated tables with known quantiles: a learning curve, and a table of dense columns.

    python -m benchmarks.shapes DATA --part sizes
    python -m benchmarks.shapes DATA --part dense

DATA holds simulated.py, whose ``World`` and ``Dense`` have ``rows(n, seed)``. Each table of the
learning curve holds the rows of the one before.
"""

import argparse
import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from benchmarks import suite
from benchmarks.accuracy import run_itl
from benchmarks.paper.markdown import header, row

SIZES = [10, 18, 30, 50, 70, 95, 105, 150, 215, 230, 450, 550, 1000]
"""In thousands of rows, with close pairs where a fit starts to do something else."""
TEST_ROWS = 100_000


def sizes(world: Any, threads: int) -> None:
    """The loss at each size, and its change from the best of the smaller ones."""
    (X, y, _), (X_test, y_test, truth) = world.rows(1000 * SIZES[-1], 1), world.rows(TEST_ROWS, 99)
    header("World", "Rows", "Loss over the truth's", "Over the best with fewer rows", "Fit, s")
    best = np.inf
    for rows in 1000 * np.array(SIZES):
        outcome, _ = run_itl(suite.Split(X[:rows], y[:rows], X_test, y_test), threads)
        loss = suite.pinball(y_test, outcome.quantiles) / suite.pinball(y_test, truth(suite.LEVELS))
        change = f"{loss / best:.3f}" if best < np.inf else ""
        row(f"{rows:,}", f"{loss:.3f}", change, f"{outcome.fit_seconds:.0f}")
        best = min(best, loss)


def dense(table: Any, threads: int) -> None:
    """Beside scikit-learn's network, with the quantiles of its held-out residuals."""
    (X, y, _), (X_test, y_test, truth) = table.rows(200_000, 1), table.rows(TEST_ROWS, 99)
    outcome, _ = run_itl(suite.Split(X, y, X_test, y_test), threads)
    started, used = time.perf_counter(), time.process_time()
    plain = MLPRegressor(hidden_layer_sizes=(128, 64), early_stopping=True, random_state=0)
    plain.fit(X[20_000:], y[20_000:])
    offsets = np.quantile(y[:20_000] - plain.predict(X[:20_000]), suite.LEVELS)
    seconds = time.perf_counter() - started, time.process_time() - used
    header("Dense", "Method", "Loss over the truth's", "Fit, s", "CPU, s")
    for name, quantiles, times in [
        ("itl-dist", outcome.quantiles, (outcome.fit_seconds, outcome.fit_core_seconds)),
        ("MLPRegressor", plain.predict(X_test)[:, None] + offsets, seconds),
    ]:
        loss = suite.pinball(y_test, quantiles) / suite.pinball(y_test, truth(suite.LEVELS))
        row(name, f"{loss:.3f}", *(f"{it:.1f}" for it in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", nargs="+", choices=["sizes", "dense"], default=["sizes", "dense"])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    tables = runpy.run_path(str(args.data / "simulated.py"))
    if "sizes" in args.part:
        sizes(tables["World"](), args.threads)
    if "dense" in args.part:
        dense(tables["Dense"](), args.threads)


if __name__ == "__main__":
    main()
