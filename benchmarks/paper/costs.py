"""Cost-sensitive decisions on four real sets, against LightGBM's thresholded probabilities."""

import time
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import lightgbm as lgb
import numpy as np

from benchmarks import peers, suite
from benchmarks.paper.markdown import geometric_mean, header, row
from itl_dist import InfiniteCostClassifier

LEVELS = np.linspace(-0.9, 0.9, 19)
FAR_RATIOS = np.array([30, 100, 300, 1000, 3000, 10_000])
FAR_LEVELS = np.outer([-1, 1], (FAR_RATIOS - 1) / (FAR_RATIOS + 1)).ravel()
VARIANTS = {
    "Fast": {"effort": "fast"},
    "Normal": {},
    "Thorough": {"effort": "thorough"},
    "Hinge": {"surrogate": "hinge", "effort": "fast"},
}


def mean_costs(y: np.ndarray, flag: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The mean cost over the suite's levels, and over the far ones.

    A miss costs (1 + θ) / 2 and a false alarm (1 - θ) / 2. Far out, the cheaper of the two is
    the unit, or the farthest levels would count for nothing.
    """

    def costs(levels: np.ndarray) -> np.ndarray:
        wrong = flag(levels) != y[:, None]
        return (wrong * (1 + np.outer(2 * y - 1, levels)) / 2).mean(axis=0)

    return np.array([costs(LEVELS).mean(), (costs(FAR_LEVELS) * 2 / (1 - abs(FAR_LEVELS))).mean()])


def lightgbm(data: suite.Split, threads: int) -> tuple[np.ndarray, float]:
    """The mean costs of one binary model cut at (1 - θ) / 2, and the seconds of its fit."""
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
    chance = model.predict(data.X_test, num_threads=threads)[:, None]
    return mean_costs(data.y_test, lambda levels: chance > (1 - levels) / 2), seconds


def itl(data: suite.Split, settings: dict[str, str], threads: int) -> tuple[np.ndarray, float]:
    """The mean costs of a fit, and its seconds with the compiled code already loaded."""
    model = InfiniteCostClassifier(**settings, n_jobs=threads)
    model.set_params(validation_fraction=0).fit(data.X_train[:600], data.y_train[:600])
    start = time.perf_counter()
    model.set_params(validation_fraction=None).fit(data.X_train, data.y_train)
    seconds = time.perf_counter() - start
    return mean_costs(data.y_test, partial(model.predict, data.X_test)), seconds


def run(args: Namespace) -> None:
    """Print costs and fit times as ratios to LightGBM's."""
    titles = [title for it in VARIANTS for title in (it, "Far", "Time")]
    header("Costs", "Set", "LightGBM", *titles)
    ratios: dict[str, list[np.ndarray]] = {variant: [] for variant in VARIANTS}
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
        for variant, settings in VARIANTS.items():
            costs, seconds = itl(data, settings, args.threads)
            ratios[variant].append(costs / theirs)
            cells += [*(f"{it:.3f}" for it in costs / theirs), f"{seconds / their_seconds:.1f}"]
        row(name, f"{theirs[0]:.5f}", *cells)
    if all(ratios.values()):
        means = ([f"{geometric_mean(c):.3f}" for c in np.transpose(it)] for it in ratios.values())
        row("Geometric mean", "", *(cell for pair in means for cell in (*pair, "")))
