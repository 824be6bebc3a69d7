"""GEFCom2014's wind track: each month of 2013 from all before it, with the raw columns.

The score is the pinball loss at 99 levels. The contest's winner had 0.03742.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteForecaster

LEVELS = np.arange(1, 100) / 100


def main() -> None:
    """Print each month's loss, and their mean."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/")
    parser.add_argument("--months", type=int, nargs="*", default=range(1, 13))
    parser.add_argument("--refit", type=int, default=1, help="months from one fit to the next")
    args = parser.parse_args()
    X = pd.read_parquet(args.data / "real" / "gefcom14_wind.parquet")
    y, losses = X.pop("TARGETVAR").to_numpy(), []
    ends = X["TIMESTAMP"] - pd.Timedelta(hours=1)  # An hour is named by its end.
    months, known = ends.dt.to_period("M"), ~np.isnan(y)
    # A day more than a month, since the last hours before a month may be blank.
    model = InfiniteForecaster(horizon=32 * 24, time_column="TIMESTAMP", series_columns=["ZONEID"])
    header("Wind", "Month", "Loss", "Coverage error", "Fit or update, s")
    for k, month in enumerate(pd.Period(year=2013, month=it, freq="M") for it in args.months):
        started, now = time.perf_counter(), months == month
        with warnings.catch_warnings(action="ignore"):
            (model.update if k % args.refit else model.fit)(X[months < month], y[months < month])
        seconds = time.perf_counter() - started
        found = y[now & known], model.predict(X[now], LEVELS)[known[now]], LEVELS
        losses.append(suite.pinball(*found))
        row(
            str(month), f"{losses[-1]:.5f}", f"{suite.coverage_error(*found):.3f}", f"{seconds:.0f}"
        )
    row("Mean", f"{np.mean(losses):.5f}", "", "")


if __name__ == "__main__":
    main()
