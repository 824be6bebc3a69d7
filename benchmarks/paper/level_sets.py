"""Level sets on four real sets, against OneClassSVM and IsolationForest."""

import time
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteOneClassSVM

LEVELS = np.array([0.01, 0.05, 0.1, 0.3, 0.5, 0.9])
SVM_ROWS = 10_000


def rank(model: Any, X: Any, X_test: Any, anomalous: np.ndarray) -> tuple[float, float]:
    """The ROC AUC of a model's scores, and the seconds of its fit."""
    start = time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - start
    return float(roc_auc_score(anomalous, -model.score_samples(X_test))), seconds


def run(args: Namespace) -> None:
    """Print the shares flagged, each method's AUC, and fit times over OneClassSVM's."""
    header(
        "Level sets",
        *("Set", "Shares flagged", "Largest miss", "Bound"),
        *("AUC", "OneClassSVM", "IsolationForest", "Time ratio", "IsolationForest's"),
    )
    InfiniteOneClassSVM().fit(np.random.default_rng(0).normal(size=(50, 2)))  # Compiles.
    areas = []
    for name, entry in suite.catalogue(args.data, "level_set").items():
        if args.sets and name not in args.sets:
            continue
        data = suite.split(args.data, "level_set", name)
        X, test = data.X_train[: args.rows], (data.X_test, data.y_test != entry["normal"])
        ours = InfiniteOneClassSVM(n_jobs=args.threads)
        found, seconds = np.transpose(
            [
                rank(ours, X, *test),
                rank(make_pipeline(StandardScaler(), OneClassSVM()), X[:SVM_ROWS], *test),
                rank(IsolationForest(random_state=0, n_jobs=args.threads), X, *test),
            ]
        )
        shares = (ours.predict(data.X_test, LEVELS) < 0).mean(axis=0)
        bound = 0.01 + 4.5 / np.sqrt(len(X) + len(data.X_test))
        areas.append(found)
        row(
            name,
            " ".join(f"{it:.3f}" for it in shares),
            *(f"{it:.3f}" for it in (np.abs(shares - LEVELS).max(), bound, *found)),
            *(f"{it / seconds[1]:.2g}" for it in seconds[[0, 2]]),
        )
    if areas:
        row("Mean", "", "", "", *(f"{it:.3f}" for it in np.mean(areas, axis=0)), "", "")
