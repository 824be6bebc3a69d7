"""Means and tails of real claims, with default settings: bemtpl97, and fremtpl2 capped at 100,000.

A miss is the actual less the predicted, in standard errors of the actual.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteExpectileRegressor, InfiniteQuantileRegressor

LEVEL = 0.995
MOST_ROWS = 200_000
"""The mean of the predictions on so many training rows stands for that of all."""


def fremtpl2(folder: Path) -> suite.Split:
    """The suite's split."""
    frame = pd.read_parquet(folder / "real" / "fremtpl2.parquet").drop(columns=["IDpol", "ClaimNb"])
    frame = frame.iloc[np.random.RandomState(0).permutation(len(frame))]
    y, cut = frame.pop("ClaimAmount").clip(upper=100_000).to_numpy(), len(frame) // 5
    return suite.Split(frame[cut:], y[cut:], frame[:cut], y[:cut])


def miss(actual: np.ndarray, predicted: np.ndarray) -> float:
    """The mean difference in standard errors."""
    return float((actual - predicted).mean() / (actual - predicted).std() * len(actual) ** 0.5)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    totals, tails = ["Means over actual", "0.5-expectiles"], ["Shortfall", "Realised", "Miss"]
    header("Claims", "Set", *totals, "Worst decile's miss", *tails)
    sets = {"bemtpl97": suite.split(folder, "quantile", "bemtpl97"), "fremtpl2": fremtpl2(folder)}
    for name, data in sets.items():
        model = InfiniteQuantileRegressor().fit(data.X_train, data.y_train)
        expectiles = InfiniteExpectileRegressor().fit(data.X_train, data.y_train)
        some, y = data.X_train[:MOST_ROWS], data.y_test
        shares = np.mean([model.predict_mean(some), expectiles.predict(some)], axis=1)
        means = model.predict_mean(data.X_test)
        deciles = [miss(y[part], means[part]) for part in np.array_split(np.argsort(means), 10)]
        beyond = y > model.predict(data.X_test, LEVEL)
        tail = y[beyond], model.expected_shortfall(data.X_test[beyond], LEVEL)
        row(
            name,
            *(f"{share:.3f}" for share in shares / data.y_train.mean()),
            f"{max(deciles, key=abs):+.1f}",
            *(f"{part.mean():,.0f}" for part in tail[::-1]),
            f"{miss(*tail):+.1f}",
        )


if __name__ == "__main__":
    main()
