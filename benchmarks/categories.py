"""A column of up to millions of values, beside LightGBM's nine models and the best possible loss.

Each fit runs in a process of its own, whose peak memory includes the table.
"""

import argparse
import importlib
import multiprocessing
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import peers, suite
from benchmarks.accuracy import run_itl
from benchmarks.paper.markdown import header, row

SHAPES = "200000:1000000", "2000000:10000000"
TEST_ROWS = 200_000


def measure(folder: Path, values: int, rows: int, method: str, threads: int) -> list[float]:
    """The loss over the best possible, the fit's seconds and core-seconds, and the peak in GB."""
    sys.path.insert(0, str(folder))
    ids = importlib.import_module("simulated").ManyIds(ids=values)
    data = suite.Split(*ids.rows(rows, 0)[:2], *ids.rows(TEST_ROWS, 1)[:2])
    best = ids.best_possible(data.X_train, data.y_train, data.X_test, suite.LEVELS)
    with warnings.catch_warnings(action="ignore"):  # Some test rows have new values.
        found = run_itl(data, threads)[0] if method == "itl" else peers.run(method, data, threads)
    loss = suite.pinball(data.y_test, found.quantiles) / suite.pinball(data.y_test, best)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [loss, found.fit_seconds, found.fit_core_seconds, peak]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds simulated.py")
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="VALUES:ROWS")
    parser.add_argument("--methods", nargs="+", default=["itl", "lightgbm"])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    costs = "Fit, s", "Core-seconds", "Peak, GB"
    header("Many values", "Values", "Rows", "Method", "Loss over the best possible", *costs)
    for values, rows in (map(int, shape.split(":")) for shape in args.shapes):
        for method in args.methods:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                task = pool.submit(measure, args.data, values, rows, method, args.threads)
                loss, *spent = task.result()
            row(f"{values:,}", f"{rows:,}", method, f"{loss:.3f}", *(f"{it:.1f}" for it in spent))


if __name__ == "__main__":
    main()
