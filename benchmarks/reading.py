"""Time and peak memory of reading a CSV, against plain pyarrow.csv in the same run.

Ours includes detecting the dialect, checking every cell and staging the rows on disk. Each read
runs in a new process, and memory is the growth of its peak once everything is imported.

    python -m benchmarks.reading [--rows 3000000] [--repeats 9]
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from itl_dist._util.progress import Monitor
from itl_dist.workflows.config.data import Data

STYLES = {"plain": "none", "quoted": "needed"}


def tables(rows: int) -> Iterator[pa.Table]:
    """Made-up flights: a time, two codes, whole numbers, and decimals with some missing."""
    rng = np.random.default_rng(0)
    airports = np.array(["".join(rng.choice(list("ABCDEFGHIJKL"), 3)) for _ in range(300)])
    for start in range(0, rows, 100_000):
        n = min(100_000, rows - start)
        yield pa.table(
            {
                "departure": np.datetime64("2024-01-01", "s") + 10 * np.arange(start, start + n),
                "origin": rng.choice(airports, n),
                "destination": rng.choice(airports, n),
                "distance": rng.integers(50, 5000, n),
                "seats": rng.integers(0, 300, n),
                "wind": pa.array(rng.gamma(2, 5, n).round(2), mask=rng.random(n) < 0.05),
                "load": rng.random(n).round(6),
                "delay": rng.normal(5, 30, n).round(),
            }
        )


def write(path: Path, rows: int, quoting: str) -> None:
    """Write the file a piece at a time."""
    options = pyarrow.csv.WriteOptions(quoting_style=quoting)
    with pyarrow.csv.CSVWriter(path, next(tables(1)).schema, write_options=options) as writer:
        for table in tables(rows):
            writer.write_table(table)


def read(reader: str, path: Path) -> int:
    """Read the file, and count its rows."""
    if reader == "pyarrow":
        return len(pyarrow.csv.read_csv(path))
    with Data(source=str(path), target="delay").open(Monitor()) as source:
        return source.rows


def measure(reader: str, path: Path, small: Path, rows: int) -> tuple[float, float, float]:
    """Seconds, CPU seconds and added megabytes. A small file first triggers any lazy import."""
    unit = 1e6 if sys.platform == "darwin" else 1e3
    read(reader, small)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    wall, cpu = time.perf_counter(), time.process_time()
    if read(reader, path) != rows:
        raise RuntimeError(f"{reader} lost some rows")
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return wall, cpu, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / unit


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["itl_dist.workflows.config.data", "pandas"])
    print("| File | Rows | MB | Seconds | pyarrow | Ratio | CPU ratio | Peak MB | pyarrow |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        path, small = Path(folder, "rows.csv"), Path(folder, "small.csv")
        write(small, 100, "none")
        for style, rows in (("plain", args.rows // 3), ("plain", args.rows), ("quoted", args.rows)):
            write(path, rows, STYLES[style])
            runs = [
                [
                    pool.submit(measure, reader, path, small, rows).result()
                    for reader in ("itl", "pyarrow")
                ]
                for _ in range(args.repeats)
            ]
            ours, theirs = np.median(runs, axis=0)
            print(
                f"| {style} | {rows:,} | {path.stat().st_size / 1e6:.0f} | {ours[0]:.2f} "
                f"| {theirs[0]:.2f} | {ours[0] / theirs[0]:.2f} | {ours[1] / theirs[1]:.2f} "
                f"| {ours[2]:.0f} | {theirs[2]:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
