"""Wide tables, beside LightGBM's nine models: blog_feedback, and simulated ones of a few shapes."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers, suite
from benchmarks.accuracy import run_itl
from benchmarks.paper.markdown import header, row

SHAPES = (1500, 302), (2000, 200), (2000, 2000), (60, 9999)


def tables(folder: Path) -> Iterator[tuple[str, suite.Split]]:
    """The simulated targets follow three of the columns."""
    for rows, columns in SHAPES:
        rng = np.random.default_rng(0)
        X = pd.DataFrame(rng.normal(size=(rows + 1000, columns))).add_prefix("x")
        y = (2 * X["x0"] - X["x1"] + np.sin(2 * X["x2"]) + rng.normal(0, 0.5, len(X))).to_numpy()
        yield f"{rows:,} rows of {columns:,}", suite.Split(X[:rows], y[:rows], X[rows:], y[rows:])
    X = pd.read_parquet(folder / "real" / "blog_feedback.parquet").sample(frac=1, random_state=0)
    y, train = X.pop("comments").to_numpy(), (X.pop("part") == "train").to_numpy()
    yield "blog_feedback", suite.Split(X[train], y[train], X[~train], y[~train])


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    header("Wide tables", "Table", "Loss over LightGBM's", "Fit, s", "LightGBM's nine, s", "Ratio")
    for name, data in tables(args.data):
        outcomes = run_itl(data, args.threads)[0], peers.run("lightgbm", data, args.threads)
        ours, theirs = (suite.pinball(data.y_test, it.quantiles) for it in outcomes)
        seconds = [it.fit_seconds for it in outcomes]
        cells = *(f"{it:.1f}" for it in seconds), f"{seconds[0] / seconds[1]:.2f}"
        row(name, f"{ours / theirs:.3f}", *cells)


if __name__ == "__main__":
    main()
