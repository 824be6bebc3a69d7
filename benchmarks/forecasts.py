"""The forecaster on real panels, with default settings.

    python -m benchmarks.forecasts DATA                   # the four panels, two origins each
    python -m benchmarks.forecasts DATA --part exported   # m5_400 without its rows of zeros
    python -m benchmarks.forecasts DATA --part service    # a dozen origins, moved by update
    python -m benchmarks.forecasts DATA --part stock_outs # vn2, with and without them marked
    python -m benchmarks.forecasts DATA --part large      # m5_two_stores, beside LightGBM

DATA holds panels.toml, which has the better published peer's score, panels/NAME.parquet, and the
boards of `benchmarks.boards`.
"""

import argparse
import itertools
import runpy
import time
import warnings
from collections import defaultdict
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
from itl_dist.estimators.forecaster import rows_of, series_settings
from itl_dist.estimators.storable import job_for
from itl_dist.executors.local_cluster import connect
from itl_dist.executors.threads import ThreadExecutor
from itl_dist.forecasting.features.base import BASE, SCALE
from itl_dist.forecasting.features.scaling import from_roots
from itl_dist.forecasting.fitting.examples import TARGET, WEIGHT
from itl_dist.forecasting.fitting.features import examples_of
from itl_dist.forecasting.fitting.table import read_panel

PANELS = ["m5_400", "walmart", "carparts", "chicago"]
BAND = [0.05, 0.95]
ORIGINS = 12
LEAD_TIMES, SERVICE_LEVELS = (1, 7, 28), (0.9, 0.98)
THREADS = 2


def boosted(table: LongTable, fitted: InfiniteForecaster) -> tuple[float, float]:
    """The score of 150 trees of 63 leaves a level, and their seconds, less those for features."""
    (past, ahead), target = table.split(1), table.entry["target"]
    roles, settings = Roles(tuple(past.columns.drop(target)), target), series_settings(fitted)
    job = job_for(fitted, TableSource(pa.table(past)), roles, ThreadExecutor(THREADS))
    examples = examples_of(job, settings, *read_panel(job, settings)[:2], {}, 0)[0]
    train, (forecaster, rows) = examples.table(0, examples.rows).to_pandas(), rows_of(fitted, ahead)
    test = forecaster.features.table(forecaster.queries(rows)).to_pandas()
    started, (base, scale) = time.perf_counter(), (test.pop(it).to_numpy() for it in (BASE, SCALE))
    inputs = train[test.columns]
    inputs.columns = test.columns = [f"x{k}" for k in range(test.shape[1])]
    data = lightgbm.Dataset(inputs, train[TARGET], weight=train[WEIGHT])
    options = {"objective": "quantile", "num_leaves": 63, "num_threads": THREADS, "verbose": -1}
    models = [lightgbm.train(options | {"alpha": level}, data, 150) for level in LEVELS]
    quantiles = (base + scale * np.sort([model.predict(test) for model in models], axis=0)).T
    quantiles = from_roots(quantiles) if examples.features.scaling == "counts" else quantiles
    return table.score(ahead, forecaster.scale.decode(quantiles)), time.perf_counter() - started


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
    """Two origins of each panel, with a fit for each."""
    shares, ratios = ["Rows in the band", "Series' totals"], []
    header("Panels", "Panel", "Loss", "Over the better peer's", "By origin", *shares)
    for name in args.panels or PANELS:
        table, losses, coverage = LongTable.read(args.data, name), [], []
        for horizons in (2, 1):
            past, ahead = table.split(horizons)
            model = InfiniteForecaster(**table.settings).fit(*table.inputs_and_target(past))
            losses.append(table.score(ahead, model.predict(ahead, LEVELS)))
            coverage.append(bands(table, model, ahead)[:2])
        ratios.append(np.mean(losses) / table.entry["peer"])
        cells = f"{ratios[-1]:.3f}", ", ".join(f"{loss:.5f}" for loss in losses)
        row(name, f"{np.mean(losses):.5f}", *cells, *shown(np.mean(coverage, axis=0)))
    row("Geometric mean", "", f"{geometric_mean(ratios):.3f}", *[""] * 3)


def exported(args: argparse.Namespace) -> None:
    """The last origin of m5_400, from only the rows with sales. All rows are scored."""
    table = LongTable.read(args.data, "m5_400")
    past, ahead = table.split(1)
    sold = past[past[table.entry["target"]] > 0]
    model = InfiniteForecaster(**table.settings).fit(*table.inputs_and_target(sold))
    header("Without rows of zeros", "Panel", "Loss")
    row("m5_400", f"{table.score(ahead, model.predict(ahead, LEVELS)):.5f}")


def service(args: argparse.Namespace) -> None:
    """One fit of m5_400, and then a horizon at a time: the demand below, and up to, a quantity."""
    table, shares = LongTable.read(args.data, "m5_400"), defaultdict(list)
    model, keys, time_column = (
        InfiniteForecaster(**table.settings),
        table.entry["series"],
        table.entry["time"],
    )
    for horizons in range(ORIGINS, 0, -1):
        past, ahead = table.split(horizons)
        (model.update if shares else model.fit)(*table.inputs_and_target(past))
        steps = (ahead[time_column] - past[time_column].max()).dt.days
        for lead_time, level in itertools.product(LEAD_TIMES, SERVICE_LEVELS):
            demand = (
                ahead[steps <= lead_time].groupby(keys, observed=True)[table.entry["target"]].sum()
            )
            plan = demand.index.to_frame(index=False).assign(
                lead_time=lead_time, service_level=level
            )
            quantity = model.predict_lead_time(plan, ahead)["quantity"].to_numpy()
            shares[lead_time, level].append(
                [np.mean(demand < quantity), np.mean(demand <= quantity)]
            )
    header("Service achieved", "Lead time, days", *(f"At {level:.0%}" for level in SERVICE_LEVELS))
    for lead_time in LEAD_TIMES:
        means = (np.mean(shares[lead_time, level], axis=0) for level in SERVICE_LEVELS)
        row(str(lead_time), *(f"{below:.1%} to {at_most:.1%}" for below, at_most in means))


def stock_outs(args: argparse.Namespace) -> None:
    """The mean forecast over the sales, less 1, in vn2's weeks in stock."""
    protocol = runpy.run_path(str(args.data / "boards.py"))
    task, whole = protocol["tasks"]()["vn2"], pd.read_parquet(args.data / "boards" / "vn2.parquet")
    keys = [*task["series"], task["time"]]
    header("vn2", "Stock-outs", "Bias in stock", "...within 8 weeks of a stock-out")
    for marked in (False, True):
        model = InfiniteForecaster(
            horizon=task["horizon"],
            time_column=task["time"],
            series_columns=task["series"],
            censored_column="sold_out" if marked else None,
        )
        parts = []
        for history, future, y in protocol["windows"]("vn2"):
            sold_out, sales = ~history.pop("in_stock"), history.pop(task["target"])
            (model.update if parts else model.fit)(
                history.assign(sold_out=sold_out) if marked else history, sales
            )
            lately = sold_out.groupby([history[key] for key in task["series"]]).agg(
                lambda it: it[-8:].any()
            )
            found = future.assign(mean=model.predict_mean(future), y=y).join(
                lately.rename("lately"), task["series"]
            )
            parts.append(found.merge(whole[[*keys, "in_stock"]], on=keys).query("in_stock"))
        rows = pd.concat(parts)
        biases = (it["mean"].sum() / it["y"].sum() - 1 for it in (rows, rows[rows["lately"]]))
        row("marked" if marked else "not marked", *(f"{bias:+.1%}" for bias in biases))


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
    loss, seconds = boosted(table, model)
    row("LightGBM", f"{loss:.5f}", f"{seconds:.0f}")


def main() -> None:
    """Print one part's table."""
    parts = {part.__name__: part for part in (accuracy, exported, service, stock_outs, large)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=parts, default="accuracy")
    parser.add_argument("--panels", nargs="*")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        parts[args.part](args)


if __name__ == "__main__":
    main()
