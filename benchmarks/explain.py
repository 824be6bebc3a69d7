"""`explain` on 1,000 rows of fremtpl2, against shap's permutation explainer on 50.

    python -m benchmarks.explain DATA [--train N] [--rows N] [--peer-rows N] [--level 0.99]

Both explain the same model on one thread. shap has its defaults: 100 background rows and 500
evaluations a row. It gets the model's encoded rows, so that it pays nothing for reading frames.
Errors are measured on five rows, against every set of columns and each method's own background.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import shap

from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.estimators.base import predictor_of
from itl_dist.inference.answers import quantity
from itl_dist.inference.shapley import MAX_ORDERS, Explainer

CHECKED_ROWS = 5


def policies(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """Inputs and claim amounts capped at 100,000, shuffled with seed 0."""
    frame = pd.read_parquet(folder / "real" / "fremtpl2.parquet").sample(frac=1, random_state=0)
    return frame.drop(columns=["IDpol", "ClaimNb", "ClaimAmount"]), frame.ClaimAmount.clip(0, 1e5)


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", type=int, default=50_000, help="training rows")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--peer-rows", type=int, default=50)
    parser.add_argument("--level", type=lambda text: text if text == "mean" else float(text))
    parser.set_defaults(level=0.99)
    options = parser.parse_args()
    X, y = policies(options.data)
    model = InfiniteQuantileRegressor().fit(X[: options.train], y[: options.train])
    predictor, quotes = predictor_of(model.set_params(n_jobs=1)), X[-options.rows :]
    answer, _ = quantity(predictor.model, options.level)
    encoded, background = predictor.encode(quotes)[0], predictor.encode(X[:100])[0]
    peer = shap.PermutationExplainer(
        lambda rows: predictor.map(answer, np.ascontiguousarray(rows)), background, seed=0
    )

    def error(values: Array, background: Array | None) -> float:
        given = None if background is None else Rows(background, *np.ones((2, len(background))))
        exact = Explainer.of(predictor.model, answer, given, MAX_ORDERS)
        truth = exact(encoded[:CHECKED_ROWS])[0][:, 1:]
        return float(np.linalg.norm(values[:CHECKED_ROWS] - truth) / np.linalg.norm(truth))

    def ours(rows: int) -> Array:
        return model.explain(quotes[:rows], options.level).to_numpy()[:, 1:]

    def theirs(rows: int) -> Array:
        return peer(encoded[:rows], silent=True).values

    print("| Method | Rows | CPU seconds | Relative error |\n|---|---|---|---|")
    seconds = []
    for name, run, rows, reference in (
        ("explain", ours, options.rows, None),
        ("shap's permutation explainer", theirs, options.peer_rows, background),
    ):
        run(1)  # Both compile on their first call.
        start = time.process_time()
        values = run(rows)
        seconds.append(time.process_time() - start)
        print(
            f"| {name} | {rows:,} | {seconds[-1]:.1f} | {error(values, reference):.1%} |",
            flush=True,
        )
    print(f"\nTime of explain to that of shap: {seconds[0] / seconds[1]:.2f}")


if __name__ == "__main__":
    main()
