"""Train on the flights before June and score June, against LightGBM.

Both validate on their newest training rows.
"""

import argparse
from pathlib import Path

from benchmarks import peers, suite
from benchmarks.accuracy import run_itl


def main() -> None:
    """Print the loss and the coverage of both."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite.toml and real/")
    parser.add_argument("--methods", nargs="*", default=["itl", "lightgbm"])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    X, y = suite.read(args.data, "quantile", "flights_3m")
    X = X.sort_values("date", ascending=False, kind="stable")  # Peers validate on the first rows.
    targets, month = y[X.index].to_numpy(), X["date"].dt.month.to_numpy()
    data = suite.Split(X[month < 6], targets[month < 6], X[month == 6], targets[month == 6])
    print("| Method | Pinball | Coverage error |", *(f"{it} |" for it in suite.LEVELS))
    print("|---" * (3 + len(suite.LEVELS)) + "|")
    for method in args.methods:
        if method == "itl":
            quantiles = run_itl(data, args.threads, time_column="date")[0].quantiles
        else:
            quantiles = peers.run(method, data, args.threads).quantiles
        loss, error = (it(data.y_test, quantiles) for it in (suite.pinball, suite.coverage_error))
        shares = (data.y_test[:, None] <= quantiles).mean(axis=0)
        print(
            f"| {method} | {loss:.4f} | {error:.3f} |",
            *(f"{it:.3f} |" for it in shares),
            flush=True,
        )


if __name__ == "__main__":
    main()
