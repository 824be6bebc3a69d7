"""Level sets against IsolationForest, on the sets in DATA/outliers.

Each set is shuffled, and 30% is kept for testing. Both fit the rest without its labels.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteOneClassSVM

SHARES = np.array([0.01, 0.05, 0.1, 0.3, 0.5, 0.9])


def main() -> None:
    """Print ROC AUC, the time to fit, and the largest miss of a share that is flagged."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    files, results = sorted((parser.parse_args().data / "outliers").glob("*.parquet")), []
    warnings.simplefilter("ignore")
    InfiniteOneClassSVM().fit(np.eye(30))  # Loads the compiled code.
    titles = "ROC AUC", "IsolationForest's", "Fit, s", "IsolationForest's", "Miss in share", "Bound"
    header("Outliers", "Set", *titles)
    for file in files:
        X = pd.read_parquet(file)
        X = X.iloc[np.random.RandomState(0).permutation(len(X))]
        labels, cut, scores, seconds = X.pop("outlier"), int(0.3 * len(X)), [], []
        models = InfiniteOneClassSVM(), IsolationForest(random_state=0)
        for model in models:
            started = time.perf_counter()
            model.fit(X[cut:])
            seconds.append(time.perf_counter() - started)
            scores.append(roc_auc_score(labels[:cut], -model.score_samples(X[:cut])))
        miss = np.abs((models[0].predict(X[:cut], SHARES) < 0).mean(axis=0) - SHARES).max()
        results.append([*scores, *seconds])
        row(file.stem, *(f"{it:.3f}" for it in (*results[-1], miss, 0.01 + 4.5 / len(X) ** 0.5)))
    row("Mean", *(f"{it:.3f}" for it in np.mean(results, axis=0)), "", "")


if __name__ == "__main__":
    main()
