"""Claims on fremtpl2, with exposure and a constraint on BonusMalus, beside LightGBM.

    python -m benchmarks.pricing DATA [--rows N]

DATA holds real/fremtpl2.parquet. A random fifth of the policies is kept for testing. Amounts are
capped at 100,000 and scored by Tweedie deviance (power 1.5), counts by Poisson deviance. LightGBM
fits the rate with the exposure as weight, under the same constraint, and stops early on a tenth
of its rows. Each deviance is that of the rate, weighted by exposure.
"""

import argparse
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

from itl_dist import InfiniteQuantileRegressor

POWERS = {"ClaimAmount": 1.5, "ClaimNb": 1.0}


def boosted(X: pd.DataFrame, y: pd.Series, test: pd.DataFrame, power: float) -> np.ndarray:
    """LightGBM's mean for each test policy."""
    inputs, years, cut = X.drop(columns="Exposure"), X["Exposure"], len(X) // 10
    held, rest = (
        lightgbm.Dataset(inputs[part], (y / years)[part], weight=years[part])
        for part in (slice(cut), slice(cut, None))
    )
    settings = {
        "objective": "tweedie" if power > 1 else "poisson",
        "tweedie_variance_power": power,
        "learning_rate": 0.05,
        "monotone_constraints": [int(name == "BonusMalus") for name in inputs],
        "early_stopping_round": 30,
        "verbose": -1,
    }
    model = lightgbm.train(settings, rest, 1000, [held])
    return np.asarray(model.predict(test[inputs.columns]) * test["Exposure"])


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, help="use only this many policies")
    parser.add_argument("--targets", nargs="+", choices=POWERS, default=list(POWERS))
    options = parser.parse_args()
    frame = pd.read_parquet(options.data / "real" / "fremtpl2.parquet")
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)[: options.rows]
    frame["ClaimAmount"] = frame["ClaimAmount"].clip(upper=100_000)
    X, cut = frame.drop(columns=["IDpol", *POWERS]), len(frame) // 5
    years = X["Exposure"][:cut]
    print(
        "| Target | Deviance | LightGBM's | Ratio | Test total over actual | Fit, s | LightGBM's |"
    )
    print("|---" * 7 + "|")
    for target in options.targets:
        y, power, start = frame[target], POWERS[target], time.perf_counter()
        model = InfiniteQuantileRegressor(
            exposure_column="Exposure",
            monotonic_cst={"BonusMalus": 1},
        ).fit(X[cut:], y[cut:])
        fitted = time.perf_counter()
        peer = boosted(X[cut:], y[cut:], X[:cut], power)
        seconds = f"{fitted - start:.0f} | {time.perf_counter() - fitted:.0f}"
        means = model.predict_mean(X[:cut])
        ours, other = (
            mean_tweedie_deviance(y[:cut] / years, each / years, sample_weight=years, power=power)
            for each in (means, peer)
        )
        total = means.sum() / y[:cut].sum()
        deviances = f"{ours:.4f} | {other:.4f} | {ours / other:.4f}"
        print(f"| {target} | {deviances} | {total:.3f} | {seconds} |")


if __name__ == "__main__":
    main()
