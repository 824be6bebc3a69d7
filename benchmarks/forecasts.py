"""The forecaster on real panels, beside nine LightGBM models on the same features and rows.

    python -m benchmarks.forecasts DATA                   # the four panels, two origins each
    python -m benchmarks.forecasts DATA --part totals     # a dozen origins, moved by update
    python -m benchmarks.forecasts DATA --part large      # m5_two_stores, on two workers of 3 GB

DATA holds panels.toml, which has the better published peer's score, and panels/NAME.parquet.
"""

import argparse
import time
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.panels import LongTable, covered
from benchmarks.paper.markdown import geometric_mean, header, row
from benchmarks.suite import LEVELS
from itl_dist import InfiniteForecaster
from itl_dist.data.rows import Roles
from itl_dist.data.sources.memory import TableSource
from itl_dist.estimators.base import job_for
from itl_dist.estimators.forecaster import series_settings
from itl_dist.executors.local_cluster import connect
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.forecasting.columns import encode
from itl_dist.forecasting.fitting.examples import PERIOD, TARGET, WEIGHT
from itl_dist.forecasting.fitting.fit import examples_of, read_panel

PANELS = ["m5_400", "walmart", "carparts", "chicago"]
BAND = [0.05, 0.95]
ORIGINS = 12
THREADS = 2


def boosted(table: LongTable, fitted: InfiniteForecaster, horizons: int) -> tuple[float, float]:
    """The score of 150 trees of 63 leaves a level, and their seconds, less those for features."""
    (past, ahead), target = table.split(horizons), table.entry["target"]
    source, forecast = TableSource(pa.table(past)), fitted._model
    roles = Roles(tuple(past.columns.drop(target)), target)
    job = job_for(fitted, source, roles, ThreadExecutor(2))
    reader, panel, _ = read_panel(job, series_settings(fitted))
    train = examples_of(job, reader.columns, panel, forecast.horizon, 0).table().to_pandas()
    asked, columns = pa.table(ahead), forecast.columns
    lagged, history = forecast.lagged(*columns.keys(asked), forecast.periods(asked))
    test = columns.features(lagged, history, encode(columns.known, asked)).to_pandas()
    started = time.perf_counter()
    inputs = train.drop(columns=[TARGET, WEIGHT, PERIOD])
    inputs.columns = test.columns = [f"x{k}" for k in range(test.shape[1])]
    data = lightgbm.Dataset(inputs, train[TARGET], weight=train[WEIGHT])
    options = {"objective": "quantile", "num_leaves": 63, "num_threads": THREADS, "verbose": -1}
    models = [lightgbm.train(options | {"alpha": level}, data, 150) for level in LEVELS]
    scaled = np.sort([model.predict(test) for model in models], axis=0)
    quantiles = (lagged.base + lagged.scale * scaled).T
    seconds = time.perf_counter() - started
    return table.score(ahead, quantiles.clip(0 if past[target].min() >= 0 else None)), seconds


def bands(table: LongTable, model: InfiniteForecaster, ahead: pd.DataFrame) -> np.ndarray:
    """`covered` (3, 2) for rows, for each series' total, and for each period's total."""
    X, y = table.inputs_and_target(ahead)
    found = [covered(y.to_numpy(), model.predict(X, BAND))]
    for by in (table.entry["series"], [table.entry["time"]]):
        totals = model.predict_total(X, by, BAND)
        actual = y.groupby([X[name] for name in by], observed=True).sum().loc[totals.index]
        found.append(covered(actual.to_numpy(), totals.to_numpy()))
    return np.array(found)


def shown(shares: np.ndarray) -> list[str]:
    """Each pair of shares as a range, or as one number where ties make no difference."""
    return [" to ".join(dict.fromkeys(f"{share:.0%}" for share in pair)) for pair in shares]


def accuracy(args: argparse.Namespace) -> None:
    """Two origins of each panel. LightGBM, and the times, are for the later one."""
    times, shares = ["Fit, s", "LightGBM's, s"], ["Rows in the band", "Series' totals"]
    header("Panels", "Panel", "Loss", "Over the better peer's", "Over LightGBM's", *times, *shares)
    ratios = []
    for name in args.panels or PANELS:
        table, runs, coverage = LongTable.read(args.data, name), [], []
        for horizons in (2, 1):
            (past, ahead), started = table.split(horizons), time.perf_counter()
            model = InfiniteForecaster(**table.settings).fit(*table.inputs_and_target(past))
            ours = table.score(ahead, model.predict(ahead, LEVELS)), time.perf_counter() - started
            runs.append(ours)
            coverage.append(bands(table, model, ahead)[:2])
        loss, (last, seconds) = np.mean(runs, axis=0)[0], runs[-1]
        theirs, their_seconds = boosted(table, model, 1)
        ratios.append([loss / table.entry["peer"], last / theirs])
        cells = *(f"{it:.3f}" for it in ratios[-1]), f"{seconds:.0f}", f"{their_seconds:.0f}"
        row(name, f"{loss:.5f}", *cells, *shown(np.mean(coverage, axis=0)))
    row(
        "Geometric mean",
        "",
        *(f"{geometric_mean(it):.3f}" for it in np.transpose(ratios)),
        *[""] * 4,
    )


def totals(args: argparse.Namespace) -> None:
    """One fit, and then a horizon at a time."""
    header("Coverage of 90% bands", "Panel", "Rows", "Series' totals", "Daily totals")
    for name in args.panels or ["m5_400", "chicago"]:
        table, coverage = LongTable.read(args.data, name), []
        model = InfiniteForecaster(**table.settings)
        for horizons in range(ORIGINS, 0, -1):
            past, ahead = table.split(horizons)
            (model.update if coverage else model.fit)(*table.inputs_and_target(past))
            coverage.append(bands(table, model, ahead))
        row(name, *shown(np.mean(coverage, axis=0)))


def large(args: argparse.Namespace) -> None:
    """The last origin of m5_two_stores."""
    table = LongTable.read(args.data, "m5_two_stores")
    past, ahead = table.split(1)
    with connect(workers=2, memory_limit="3GB") as client:
        started = time.perf_counter()
        model = InfiniteForecaster(**table.settings)
        model.fit(*table.inputs_and_target(past), client=client)
        loss, seconds = (
            table.score(ahead, model.predict(ahead, LEVELS)),
            time.perf_counter() - started,
        )
    header("m5_two_stores", "Method", "Loss", "Fit and forecast, s")
    row("itl-dist", f"{loss:.5f}", f"{seconds:.0f}")
    loss, seconds = boosted(table, model, 1)
    row("LightGBM", f"{loss:.5f}", f"{seconds:.0f}")


def main() -> None:
    """Print one part's table."""
    parts = {part.__name__: part for part in (accuracy, totals, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=parts, default="accuracy")
    parser.add_argument("--panels", nargs="*")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        parts[args.part](args)


if __name__ == "__main__":
    main()
