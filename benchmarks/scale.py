"""Time, memory and error of fits on simulated rows with known quantiles, on two small workers.

    python -m benchmarks.scale                      # 3M and 30M rows
    python -m benchmarks.scale --rows 3e6 30e6 100e6

Each fit has a driver process and a cluster of its own. Memory is what a process holds apart
from mapped files, so it leaves out the page cache. Traffic is all that crosses the loopback
interface, so run this on a quiet Linux machine.
"""

import argparse
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from scipy.special import ndtri

from itl_dist import load
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.executors.cluster import ClusterExecutor
from itl_dist.executors.local_cluster import connect
from itl_dist.executors.objective import Query, Sums
from itl_dist.storage.models import save_model
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train

LEVELS = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
FILE_ROWS = 1_000_000
DISK_BYTES_A_ROW = 250
TIMED_PASSES = 3

Figures = dict[str, Any]


def simulate(rows: int, seed: list[int]) -> tuple[pa.Table, Array, Array]:
    """Eight inputs and a target, with the middle and the spread of its normal distribution."""
    rng = np.random.default_rng(seed)
    x = rng.random((8, rows), np.float32)
    middle = 2 * np.sin(3 * x[0] * x[1]) + 4 * (x[2] - 0.5) ** 2 + x[3] * (x[4] > 0.5)
    spread = 0.3 + x[5] * x[0]
    y = middle + spread * rng.standard_normal(rows, np.float32)
    return pa.table({f"x{j}": x[j] for j in range(8)} | {"y": y}), middle, spread


def errors(estimator: Any) -> Figures:
    """The distance from the true quantiles in spreads, and the pinball loss over theirs."""
    table, middle, spread = simulate(200_000, [1, 0])
    true = middle[:, None] + spread[:, None] * ndtri(LEVELS)
    found = estimator.predict(table.drop_columns("y"), levels=LEVELS)
    gaps = (table["y"].to_numpy()[:, None] - it for it in (found, true))
    ours, best = (np.maximum(LEVELS * gap, (LEVELS - 1) * gap).mean() for gap in gaps)
    return {"error": np.abs((found - true) / spread[:, None]).mean(), "pinball": ours / best}


class Log(Monitor):
    def __init__(self) -> None:
        self.started = time.perf_counter()

    def inform(self, text: str) -> None:
        print(f"{time.perf_counter() - self.started:6.0f} s  {text}", file=sys.stderr, flush=True)

    stage = notice = inform


class Timed(ClusterExecutor):
    """Times the survey and the passes, and keeps the blocks for more passes after the fit."""

    survey = 0.0

    def scan(self, *arguments: Any) -> Iterator[Any]:
        started = time.perf_counter()
        yield from super().scan(*arguments)
        self.survey += time.perf_counter() - started

    def load(self, *arguments: Any) -> "Timed":
        self.blocks, self.spans = super().load(*arguments), []
        return self

    def reduce(self, query: Query) -> Sums:
        self.query, started = query, time.perf_counter()
        sums = self.blocks.reduce(query)
        self.spans.append((started, time.perf_counter()))
        return sums

    def release(self) -> None:
        pass

    def one_pass(self) -> tuple[float, float, int]:
        """Its seconds, the share of them beyond the slowest worker's task, and bytes sent."""
        self.client.get_task_stream(count=1)
        sent, started = psutil.net_io_counters(pernic=True)["lo"].bytes_sent, time.time()
        self.blocks.reduce(self.query)
        seconds = time.time() - started
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - sent
        tasks = [it for it in self.client.get_task_stream() if it["key"].startswith("pass")]
        busy = max(
            span["stop"] - span["start"]
            for task in tasks[-len(self.client.nthreads()) :]
            for span in task["startstops"]
            if span["action"] == "compute"
        )
        return seconds, 1 - busy / seconds, sent

    def typical_pass(self) -> Array:
        return np.median([self.one_pass() for _ in range(TIMED_PASSES)], axis=0)


@contextmanager
def peak_memory() -> Iterator[Figures]:
    """Yield a dictionary of the peak bytes of this process and of its largest child."""
    peaks, done, driver = {"driver": 0, "worker": 0}, threading.Event(), psutil.Process()
    processes = [("driver", driver), *(("worker", it) for it in driver.children())]

    def watch() -> None:
        while not done.wait(0.05):
            for name, process in processes:
                with suppress(psutil.NoSuchProcess):
                    memory = process.memory_info()
                    peaks[name] = max(peaks[name], memory.rss - memory.shared)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def measure(folder: str, options: argparse.Namespace, one_worker: bool) -> Figures:
    settings = dict(it.split("=", 1) for it in options.set)
    config = Config.read(
        None,
        data={"source": f"{folder}/rows", "target": "y"},
        model={name: yaml.safe_load(value) for name, value in settings.items()},
    )
    with connect(workers=2, memory_limit=options.memory_limit) as client:
        executor, log = Timed(client), Log()
        with peak_memory() as peaks, config.open_training_rows(log) as source:
            job = plan(config, source, executor, log)
            model = train(config, job, f"{folder}/checkpoints")
        seconds = time.perf_counter() - log.started
        passes = [stop - start for start, stop in executor.spans]
        pairs = zip(executor.spans, executor.spans[1:], strict=False)
        found = peaks | {
            "rows": source.rows,
            "seconds": seconds,
            "passes": len(passes),
            "reading": executor.survey + passes[0] - statistics.median(passes),
            "serial": seconds - executor.survey - sum(passes),
            "between": statistics.median(after[0] - before[1] for before, after in pairs),
            "row_bytes": executor.blocks.plan.row_bytes,
            "place": executor.blocks.plan.place,
        }
        found["two"], found["overhead"], found["traffic"] = executor.typical_pass()
        if one_worker:
            client.cluster.scale(1)
            while len(client.nthreads()) > 1:
                time.sleep(0.5)
            executor.blocks.reduce(executor.query)  # The survivor builds the other half.
            found["one"] = executor.typical_pass()[0]
            found["speed-up"] = found["one"] / found["two"]
    save_model(model, f"{folder}/model.zarr")
    return found | errors(load(f"{folder}/model.zarr")) | {"share": found["serial"] / seconds}


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def report(results: list[Figures]) -> None:
    lines = {
        "Fit, s": ("seconds", "{:.0f}", 1),
        "Passes over all rows": ("passes", "{:.0f}", 1),
        "Features kept in": ("place", "{}", 1),
        "Features, bytes a row": ("row_bytes", "{:.0f}", 1),
        "Peak memory of a worker, MB": ("worker", "{:.0f}", 1e-6),
        "Peak memory of the driver, MB": ("driver", "{:.0f}", 1e-6),
        "Survey and first build, s": ("reading", "{:.1f}", 1),
        "A pass on two workers, s": ("two", "{:.2f}", 1),
        "A pass on one worker, s": ("one", "{:.2f}", 1),
        "One worker's time over two's": ("speed-up", "{:.2f}", 1),
        "Dask's share of a pass": ("overhead", "{:.1%}", 1),
        "Traffic a pass, MB": ("traffic", "{:.1f}", 1e-6),
        "Driver between passes, s": ("between", "{:.3f}", 1),
        "Serial share of the fit": ("share", "{:.0%}", 1),
        "Mean error of a quantile, in spreads": ("error", "{:.4f}", 1),
        "Pinball loss over the true quantiles'": ("pinball", "{:.4f}", 1),
    }
    print_table(
        ["Rows", *(f"{it['rows']:,}" for it in results)],
        [
            [name, *(form.format(it[key] * unit) if key in it else "" for it in results)]
            for name, (key, form, unit) in lines.items()
        ],
    )
    first, *rest = results
    for run in rest:
        rows, seconds, memory = (run[key] / first[key] for key in ("rows", "seconds", "worker"))
        print(f"{rows:.3g}x the rows: {seconds:.2f}x the time, {memory:.2f}x a worker's memory.\n")
    project(results[-1])


def project(run: Figures) -> None:
    """Work on rows scales with rows a core. The driver's time and Dask's stay as measured."""
    print(f"Projection to a billion rows, from the run on {run['rows']:,}, with as many passes:\n")
    rows = []
    for cores in (16, 64, 256):
        factor = (1e9 / cores) / (run["rows"] / 2)
        seconds = run["two"] * ((1 - run["overhead"]) * factor + run["overhead"])
        total = run["serial"] + run["reading"] * factor + run["passes"] * seconds
        cells = f"{run['row_bytes'] / cores:.1f}", f"{seconds:.1f}", f"{total / 60:.0f}"
        traffic = f"{run['traffic'] * cores / 2e6:.0f}"
        rows.append([str(cores), *cells, traffic, f"{run['serial'] / total:.0%}"])
    header = "Workers of one core", "Features on each, GB", "A pass, s", "Fit, minutes"
    print_table([*header, "Traffic a pass, MB", "Serial share"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=float, nargs="+", default=[3e6, 30e6])
    parser.add_argument("--memory-limit", default="2GB")
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    parser.add_argument("--one-worker", type=float, default=30e6, help="the size to time on one")
    options = parser.parse_args()
    sizes, results, written = sorted(map(int, options.rows)), [], 0
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < (needed := sizes[-1] * DISK_BYTES_A_ROW):
            sys.exit(f"this needs {needed / 1e9:.0f} GB under {folder}: free them, or set TMPDIR")
        Path(folder, "rows").mkdir()
        for size in sizes:
            for start in range(written, size, FILE_ROWS):
                table = simulate(min(FILE_ROWS, size - start), [0, start])[0]
                path = f"{folder}/rows/{start:012}.parquet"
                pq.write_table(table, path, 125_000, use_dictionary=False, compression="none")
            written, one_worker = size, size == options.one_worker
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(measure, folder, options, one_worker).result())
    report(results)


if __name__ == "__main__":
    main()
