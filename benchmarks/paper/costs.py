"""Cost-sensitive decisions on four real sets, against LightGBM's thresholded probabilities."""

import time
from argparse import Namespace
from dataclasses import replace

import lightgbm as lgb
import numpy as np

from benchmarks import peers, suite
from benchmarks.paper.markdown import geometric_mean, header, row
from itl_dist import InfiniteCostClassifier

LEVELS = np.linspace(-0.9, 0.9, 19)
SURROGATES = ["logistic", "hinge"]


def mean_cost(y: np.ndarray, flags: np.ndarray) -> float:
    """A miss costs (1 + θ) / 2 and a false alarm (1 - θ) / 2."""
    positive = y[:, None]
    return float(
        np.mean((positive & ~flags) * (1 + LEVELS) + (~positive & flags) * (1 - LEVELS)) / 2
    )


def lightgbm(data: suite.Split, threads: int) -> tuple[float, float]:
    """The mean cost of one binary model cut at (1 - θ) / 2, and the seconds of its fit."""
    data = peers.typed(data)
    held, start = peers.validation_split(data), time.perf_counter()
    rate, leaves, rounds = peers.boosting_schedule(len(held.X_train))
    train = lgb.Dataset(held.X_train, held.y_train)
    options = {"learning_rate": rate, "num_leaves": leaves, "num_threads": threads, "verbose": -1}
    model = lgb.train(
        {"objective": "binary", **options},
        train,
        rounds,
        valid_sets=[train.create_valid(held.X_test, held.y_test)],
        callbacks=[lgb.early_stopping(peers.PATIENCE, verbose=False)],
    )
    seconds = time.perf_counter() - start
    flags = model.predict(data.X_test, num_threads=threads)[:, None] > (1 - LEVELS) / 2
    return mean_cost(data.y_test, flags), seconds


def itl(data: suite.Split, surrogate: str, threads: int) -> tuple[float, float]:
    """The mean cost of a default fit, and its seconds with the compiled code already loaded."""
    model = InfiniteCostClassifier(surrogate=surrogate, n_jobs=threads)
    model.set_params(validation_fraction=0).fit(data.X_train[:600], data.y_train[:600])
    start = time.perf_counter()
    model.set_params(validation_fraction=None).fit(data.X_train, data.y_train)
    seconds = time.perf_counter() - start
    return mean_cost(data.y_test, model.predict(data.X_test, LEVELS)), seconds


def run(args: Namespace) -> None:
    """Print costs and fit times as ratios to LightGBM's."""
    titles = [title for it in SURROGATES for title in (it.title(), "Ratio", "Time ratio")]
    header("Costs", "Set", "LightGBM", *titles)
    ratios: dict[str, list[float]] = {surrogate: [] for surrogate in SURROGATES}
    for name, entry in suite.catalogue(args.data, "cost").items():
        if args.sets and name not in args.sets:
            continue
        data = suite.split(args.data, "cost", name)
        data = replace(
            data,
            X_train=data.X_train[: args.rows],
            y_train=data.y_train[: args.rows] == entry["positive"],
            y_test=data.y_test == entry["positive"],
        )
        (theirs, their_seconds), cells = lightgbm(data, args.threads), []
        for surrogate in SURROGATES:
            cost, seconds = itl(data, surrogate, args.threads)
            ratios[surrogate].append(cost / theirs)
            cells += [f"{cost:.5f}", f"{cost / theirs:.3f}", f"{seconds / their_seconds:.1f}"]
        row(name, f"{theirs:.5f}", *cells)
    if all(ratios.values()):
        means = [cell for it in ratios.values() for cell in ("", f"{geometric_mean(it):.3f}", "")]
        row("Geometric mean", "", *means)
