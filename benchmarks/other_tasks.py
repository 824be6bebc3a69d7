"""Censored targets, many classes, several targets and the LASSO, with default settings.

    python -m benchmarks.other_tasks DATA [--parts censored classes targets lasso]

DATA holds the protocols, other_tasks.py, and the sets with their peers' recorded scores. Times are
measured here, beside a peer's.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import lasso_path
from sklearn.preprocessing import scale

from benchmarks.paper.markdown import geometric_mean, header, row
from itl_dist import InfiniteCostClassifier, InfiniteLasso, InfiniteQuantileRegressor

Protocols = dict[str, Any]
COMMAND_WITH_PEAK = """
import atexit
from itl_dist.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


class Timed:
    """Fits an estimator, and keeps it with the seconds that this took."""

    def __init__(self, model: Any) -> None:
        self.model, self.seconds = model, 0.0

    def __call__(self, *rows: Any, **options: Any) -> Any:
        started = time.perf_counter()
        self.model.fit(*rows, **options)
        self.seconds = time.perf_counter() - started
        return self.model


def table(
    protocols: Protocols, kind: str, titles: list[str], one: Callable[..., list[Any]]
) -> None:
    """A row for each set: the score that ``one`` gives over the best peer's, and its cells."""
    header(kind, "Set", "Score", "Over the best peer", *titles)
    ratios = []
    for name, entry in protocols["sets"](kind).items():
        score, *cells = one(name, entry)
        ratios.append(score / min(entry["peers"].values()))
        row(name, f"{score:.5f}", f"{ratios[-1]:.3f}", *cells)
    row("Geometric mean", "", f"{geometric_mean(ratios):.3f}", *[""] * len(titles))


def censored(protocols: Protocols) -> None:
    """Brier scores, and the error of quantiles that are known."""

    def one(name: str, entry: dict[str, Any]) -> list[Any]:
        fit = Timed(InfiniteQuantileRegressor(censored_column="open"))
        score = protocols["brier"](name, lambda X, y, flags: fit(X.assign(open=flags), y).cdf)
        return [score, f"{fit.seconds:.1f}"]

    table(protocols, "survival", ["Fit, s"], one)
    levels, rows = np.array([0.1, 0.5, 0.9]), 20_000
    header("Simulated: mean error of the quantile", "Durations", "Censored", *map(str, levels))
    for name, inverse, follow_up in [
        ("log-normal", norm.ppf, 15.5),
        ("Weibull", lambda shares: np.log(-np.log1p(-shares)), 12.2),
    ]:
        random = np.random.default_rng(0)
        X = random.normal(size=(rows + 5000, 4))
        middle = 2 + 0.6 * X[:, :1] + 0.3 * np.sin(2 * X[:, 1:2])
        true = np.exp(middle + 0.5 * inverse(random.random((len(X), 1))))[:, 0]
        followed = random.exponential(follow_up, len(X)) * np.exp(0.3 * X[:, 0])
        model = InfiniteQuantileRegressor(censored_column=4)
        model.fit(np.c_[X, true > followed][:rows], np.minimum(true, followed)[:rows])
        ratios = model.predict(X[rows:], levels) / np.exp(middle + 0.5 * inverse(levels))[rows:]
        errors = (f"{error:.1%}" for error in np.abs(ratios - 1).mean(axis=0))
        row(name, f"{(true > followed).mean():.0%}", *errors)


def classes(protocols: Protocols) -> None:
    """Log losses, the coverage of sets, and the time of the peer's fit."""

    def one(name: str, entry: dict[str, Any]) -> list[Any]:
        fit = Timed(InfiniteCostClassifier())
        score = protocols["log_loss"](name, fit)
        train, test, _ = protocols["split"]("multiclass", name, protocols["HERE"])
        right = test[entry["target"]].astype(str).to_numpy()[:, None] == fit.model.classes_
        covered = [
            (fit.model.predict_set(test, it) & right).sum() / len(test) for it in (0.9, 0.99)
        ]
        X, y = (
            pd.get_dummies(train.drop(columns=entry["target"])).to_numpy(float),
            train[entry["target"]],
        )
        peer = Timed(
            lightgbm.LGBMClassifier(
                n_estimators=2000, learning_rate=0.05, num_leaves=63, verbose=-1
            )
        )
        cut = len(X) // 10
        stop = lightgbm.early_stopping(50, verbose=False)
        peer(X[cut:], y[cut:], eval_set=[(X[:cut], y[:cut])], callbacks=[stop])
        return [
            score,
            *(f"{it:.3f}" for it in covered),
            f"{fit.seconds:.1f}",
            f"{peer.seconds:.1f}",
        ]

    table(protocols, "multiclass", ["Sets at 0.9", "At 0.99", "Fit, s", "LightGBM's"], one)


def targets(protocols: Protocols) -> None:
    """Energy scores, the coverage of the sum, and the time of a fit of the first target alone."""

    def one(name: str, entry: dict[str, Any]) -> list[Any]:
        fit, alone, names = (
            Timed(InfiniteQuantileRegressor()),
            Timed(InfiniteQuantileRegressor()),
            entry["targets"],
        )
        score = protocols["energy"](name, lambda X, Y: partial(fit(X, Y).sample, random_state=0))
        train, test, _ = protocols["split"]("multitarget", name, protocols["HERE"])
        low, high = np.quantile(fit.model.sample(test, 1000, 0).sum(axis=2), [0.05, 0.95], axis=1)
        covered = test[names].sum(axis=1).between(low, high).mean()
        alone(train.drop(columns=names), train[names[0]])
        return [score, f"{covered:.3f}", len(names), f"{fit.seconds:.1f}", f"{alone.seconds:.1f}"]

    table(
        protocols, "multitarget", ["90% band of the sum", "Targets", "Fit, s", "One target's"], one
    )


def linear_rows(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """100 columns, each correlated with the last, of which a third matter."""
    X = np.random.default_rng(seed).standard_normal((rows, 100))
    X[:, 1:] += 0.7 * X[:, :-1]
    slopes = np.cos(np.arange(100)) * (np.arange(100) % 3 == 0)
    return X, X @ slopes + 3 * np.random.default_rng([seed, 1]).standard_normal(rows)


def lasso(protocols: Protocols) -> None:
    """The path beside scikit-learn's, and the peak memory of a fit from files."""
    titles = "Largest error", "Fit, s", "Scaling and lasso_path", "lasso_path alone"
    header("The LASSO, on a million rows, best of five", *titles)
    (raw, target), model = linear_rows(1_000_000, 0), InfiniteLasso()
    X, y, deviations = scale(raw), target - target.mean(), raw.std(axis=0)
    runs = (
        lambda: model.fit(raw, target),
        lambda: lasso_path((raw - raw.mean(axis=0)) / raw.std(axis=0), y),
        lambda: lasso_path(X, y),
    )
    seconds = [min(timeit.repeat(run, number=1, repeat=5)) for run in runs]
    penalties, expected, _ = lasso_path(X, y, tol=1e-13)
    found = model.coefficients(penalties / penalties[0]) * deviations
    error = np.abs(found - expected.T).max() / np.abs(expected).max()
    row(f"{error:.1e}", *(f"{it:.2f}" for it in seconds))
    header("The LASSO, from Parquet files", "Rows", "Seconds", "Peak memory, MB")
    with tempfile.TemporaryDirectory() as folder:
        for k in range(40):
            X, y = linear_rows(250_000, k)
            frame = pd.DataFrame(X.astype(np.float32)).add_prefix("x").assign(y=y)
            frame.to_parquet(f"{folder}/{k:02}.parquet", compression=None, use_dictionary=False)
            if k + 1 in (10, 40):
                row(
                    f"{250_000 * (k + 1):,}",
                    *_fit_by_command(f"{folder}/*.parquet", f"{folder}/m{k}"),
                )


def _fit_by_command(files: str, out: str) -> list[str]:
    """The seconds and the peak of a process that is not a copy of this large one."""
    flags = ["fit", files, "--task", "lasso", "--target", "y", "--out", out]
    started = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", COMMAND_WITH_PEAK, *flags], stderr=subprocess.DEVNULL
    )
    return [f"{time.perf_counter() - started:.1f}", f"{int(peak) / 1024:.0f}"]


def main() -> None:
    """Print the tables of the parts that are asked."""
    parts = {part.__name__: part for part in (censored, classes, targets, lasso)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    X, y = linear_rows(1200, 0)
    X = X[:, :4]  # The first fit of each kind loads its compiled code.
    InfiniteQuantileRegressor(censored_column=4).fit(np.c_[X, y > 3], y)
    InfiniteQuantileRegressor().fit(X, np.c_[y, y**2])
    InfiniteCostClassifier().fit(X, np.digitize(y, [-2, 2]))
    InfiniteLasso().fit(X, y)
    protocols = runpy.run_path(str(arguments.data / "other_tasks.py"))
    for name in arguments.parts:
        parts[name](protocols)


if __name__ == "__main__":
    main()
