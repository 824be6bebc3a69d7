"""Each family on two million simulated rows, on a Dask cluster, beside the true answer."""

import time
from argparse import Namespace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import chi2, norm

from benchmarks.paper.markdown import header, row
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.executors.local_cluster import connect

COLUMNS = 6


def simulate(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Standard normal inputs, and a normal target with its mean and deviation."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, COLUMNS))
    mean, deviation = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2, 0.3 + expit(2 * X[:, 3])
    return X, mean + deviation * rng.standard_normal(rows), mean, deviation


def normal_expectile(level: float) -> float:
    """The e at which θ E(u - e)₊ = (1 - θ) E(e - u)₊ for a standard normal u."""
    return brentq(
        lambda e: (2 * level - 1) * (norm.pdf(e) - e * norm.sf(e)) - (1 - level) * e, -5, 5
    )


def judge(family: str, model: InfiniteEstimator) -> tuple[str, float]:
    """What is measured on fresh rows, and its value."""
    X, y, mean, deviation = simulate(100_000, 1)
    level = 0.5 if family in ("cost", "svr") else 0.1
    answers = model.predict(X, level)
    if family == "level-set":
        inside = (X**2).sum(axis=1) <= chi2.isf(level, COLUMNS)
        return "share of rows on the true side", np.mean((answers > 0) == inside)
    loss, truth = {
        "quantile": (lambda h: (y - h) * (level - (y < h)), mean + deviation * norm.ppf(level)),
        "expectile": (
            lambda h: abs(level - (y < h)) * (y - h) ** 2,
            mean + deviation * normal_expectile(level),
        ),
        "cost": (
            lambda h: (h != (y > 0)) * np.where(y > 0, 1 + level, 1 - level),
            norm.cdf(mean / deviation) > (1 - level) / 2,
        ),
        "svr": (lambda h: np.maximum(abs(y - h) - level, 0), mean),
    }[family]
    return "loss over the true model's", loss(answers).mean() / loss(truth).mean()


def run(args: Namespace) -> None:
    """Print each family's passes, its time over the first family's, and its accuracy."""
    families = [name for name in args.sets or ESTIMATORS if name in ESTIMATORS and name != "lasso"]
    X, y, _, _ = simulate(args.rows or 2_000_000, 0)
    title = f"{len(X):,} rows on {args.workers} Dask workers"
    header(title, "Family", "Solver", "Passes", "Seconds", "Time ratio", "Measure", "Value")
    times = []
    with connect(workers=args.workers) as client:
        for family in families:
            target = y > 0 if family == "cost" else y
            warm = ESTIMATORS[family](validation_fraction=0, max_iter=50, tol=0.01)
            warm.fit(X[:2000], target[:2000], client=client)  # Compiles.
            start = time.perf_counter()
            model = ESTIMATORS[family]().fit(X, target, client=client)
            times.append(time.perf_counter() - start)
            solver, (measure, value) = model.summary_["solver"], judge(family, model)
            cells = f"{times[-1]:.0f}", f"{times[-1] / times[0]:.2f}", measure, f"{value:.3f}"
            row(family, solver["stop"], solver["passes"], *cells)
