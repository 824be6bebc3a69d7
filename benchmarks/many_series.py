"""A forecaster's fit of very many simulated series, with the driver's peak memory.

    python -m benchmarks.many_series --series 100000 --days 730

The rows are Parquet files of a few days each, so every file has every series. They are written by
another process, and read by two workers.
"""

import argparse
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import poisson

from benchmarks import suite
from benchmarks.paper.markdown import header, row
from itl_dist import load
from itl_dist._util.progress import Monitor
from itl_dist.storage.models import save_model
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train

HORIZON, STORES, FILE_DAYS, SCORED_SERIES = 14, 100, 10, 2000
DISK_BYTES_A_ROW = 30


def simulate(series: int, days: range) -> tuple[pd.DataFrame, np.ndarray]:
    """Poisson sales with a week, a year and promotions, and their means."""
    rng, sizes = (
        np.random.default_rng(days.start),
        np.random.default_rng(0).lognormal(0.5, 1, series),
    )
    day, number = np.divmod(np.arange(days.start * series, days.stop * series), series)
    promoted = rng.random(len(day)) < 0.1
    means = (
        sizes[number] * (1 + 0.4 * (day % 7 > 4)) * (1 + 0.3 * np.sin(day / 58.1)) * (1 + promoted)
    )
    keys = {
        "store": number % STORES,
        "item": number // STORES,
        "day": np.datetime64("2024-01-01") + day,
    }
    return pd.DataFrame(keys | {"promoted": promoted, "units": rng.poisson(means)}), means


def write(folder: Path, series: int, days: int) -> None:
    """The history, a few days to a file."""
    for first in range(0, days, FILE_DAYS):
        rows = simulate(series, range(first, min(first + FILE_DAYS, days)))[0]
        rows.to_parquet(folder / f"{first:05}.parquet", row_group_size=125_000)


def main() -> None:
    """Fit and save as ``itl fit --workers 2`` does, and score some series against the truth."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--series", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=730)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < (needed := args.series * args.days * DISK_BYTES_A_ROW):
            sys.exit(f"this needs {needed / 1e9:.0f} GB under {folder}: free them, or set TMPDIR")
        (source := Path(folder, "rows")).mkdir()
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
            other.submit(write, source, args.series, args.days).result()
        model = {"task": "forecast", "horizon": HORIZON, "time_column": "day"}
        config = Config.read(
            None,
            data={"source": str(source), "target": "units"},
            model=model | {"series_columns": ["store", "item"]},
            cluster={"workers": 2, "memory_limit": "6GB"},
        )
        started = time.perf_counter()
        with config.open_training_rows(Monitor()) as rows, config.open_executor() as executor:
            save_model(train(config, plan(config, rows, executor, Monitor())), f"{folder}/model")
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        ahead, means = simulate(args.series, range(args.days, args.days + HORIZON))
        scored = (ahead["item"] < SCORED_SERIES // STORES).to_numpy()
        found = load(f"{folder}/model").predict(ahead[scored], suite.LEVELS)
    y, truth = ahead["units"].to_numpy()[scored], poisson.ppf(suite.LEVELS, means[scored, None])
    ratio = suite.pinball(y, found, suite.LEVELS) / suite.pinball(y, truth, suite.LEVELS)
    header(
        "Many series", "Series", "Fit, s", "Peak memory of the driver, MB", "Loss over the truth's"
    )
    row(f"{args.series:,}", f"{seconds:.0f}", f"{peak / 1e6:.0f}", f"{ratio:.3f}")


if __name__ == "__main__":
    main()
