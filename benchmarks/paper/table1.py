"""Table 1: quantile regression on twenty small sets, against the published pinball loss."""

import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from benchmarks.paper.markdown import geometric_mean, header, row
from itl_dist import InfiniteQuantileRegressor

LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
LEVEL_BANDWIDTHS = (0.3, 1.5)
PAPER_SETUP = {
    "basis": "exact",
    "kernel": "gaussian",
    "metric": "raw",
    "level_kernel": "gaussian",
    "anchors": "sobol",
    "n_anchors": 100,
    "crossing_penalty": 1.0,
    "target_transform": "none",
    "calibration": False,
}


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and target, with gaps filled by the mean, standardised over the whole set."""
    frame = pd.read_csv(folder / "table1" / f"{name}.csv")
    frame = frame.fillna(frame.mean())
    values = ((frame - frame.mean()) / frame.std(ddof=0).replace(0, 1)).to_numpy()
    return values[:, :-1], values[:, -1]


def default(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, threads: int) -> np.ndarray:
    """Test quantiles with no setting changed."""
    return InfiniteQuantileRegressor(n_jobs=threads).fit(X, y).predict(X_test, LEVELS)


def paper(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, threads: int) -> np.ndarray:
    """Raw test quantiles of the exact model, with both bandwidths and λ cross-validated."""
    fits = [
        InfiniteQuantileRegressor(level_bandwidth=width, n_jobs=threads, **PAPER_SETUP).fit(X, y)
        for width in LEVEL_BANDWIDTHS
    ]
    return min(fits, key=lambda fit: fit.summary_["held_out"]["loss"]).predict_raw(X_test, LEVELS)


COLUMNS = {"default": default, "paper": paper}


def measure(args: Namespace, name: str, column: str) -> np.ndarray:
    """Pinball and crossing loss in the paper's units, and seconds, for each split."""
    X, y = read(args.data, name)
    results = []
    for seed in range(args.splits or 20):
        X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
        start = time.perf_counter()
        quantiles = COLUMNS[column](X_train, y_train, X_test, args.threads)
        seconds, residual = time.perf_counter() - start, y_test[:, None] - quantiles
        pinball = np.maximum(LEVELS * residual, (LEVELS - 1) * residual).mean(axis=0).sum()
        crossing = np.maximum(-np.diff(quantiles), 0).mean(axis=0).sum()
        results.append((100 * pinball, 100 * crossing, seconds))
    return np.array(results)


def run(args: Namespace) -> None:
    """Print the table."""
    published = pd.read_csv(args.data / "table1-published.csv", index_col="set")
    names = [name for name in published.index if not args.sets or name in args.sets]
    titles = [
        title for it in args.columns for title in (it.title(), "Ratio", "Crossing", "Seconds a fit")
    ]
    header("Table 1", "Set", "Published ∞-QR", "Crossing", *titles)
    ratios: dict[str, list[float]] = {column: [] for column in args.columns}
    for name in names:
        theirs = published.loc[name]
        cells = [name, f"{theirs.itl:.0f} ± {theirs.itl_sd:.0f}", f"{theirs.itl_crossing:.1f}"]
        for column in args.columns:
            pinball, crossing, seconds = measure(args, name, column).T
            ratios[column].append(pinball.mean() / theirs.itl)
            cells += [f"{pinball.mean():.1f} ± {pinball.std():.1f}", f"{ratios[column][-1]:.3f}"]
            cells += [f"{crossing.mean():.2g}", f"{np.median(seconds):.2f}"]
        row(*cells)
    for title, summary in [("Geometric mean", geometric_mean), ("Worst", max)] if names else []:
        cells = [cell for it in ratios.values() for cell in ("", f"{summary(it):.3f}", "", "")]
        row(title, "", "", *cells)
