"""GEFCom2014's wind track: each month of 2013 from all before it, with the raw columns.

The score is the pinball loss at 99 levels. The contest's winner had 0.03742.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteQuantileRegressor

LEVELS = np.arange(1, 100) / 100


def main() -> None:
    """Print each month's loss, and their mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/")
    parser.add_argument("--months", type=int, nargs="*", default=range(1, 13))
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    X = pd.read_parquet(args.data / "real" / "gefcom14_wind.parquet").dropna(subset="TARGETVAR")
    y, losses = X.pop("TARGETVAR").to_numpy(), []
    months = (X["TIMESTAMP"] - pd.Timedelta(hours=1)).dt.to_period(
        "M"
    )  # An hour is named by its end.
    header("Wind", "Month", "Loss", "Coverage error", "Fit, s")
    for month in (pd.Period(year=2013, month=number, freq="M") for number in args.months):
        model = InfiniteQuantileRegressor(time_column="TIMESTAMP", n_jobs=args.threads)
        started = time.perf_counter()
        model.fit(X[months < month], y[months < month])
        seconds = time.perf_counter() - started
        found = y[months == month], model.predict(X[months == month], LEVELS), LEVELS
        losses.append(suite.pinball(*found))
        row(
            str(month), f"{losses[-1]:.5f}", f"{suite.coverage_error(*found):.3f}", f"{seconds:.0f}"
        )
    row("Mean", f"{np.mean(losses):.5f}", "", "")


if __name__ == "__main__":
    main()
