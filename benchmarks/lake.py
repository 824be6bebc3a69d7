"""A fit from a Delta table against the same fit from Parquet, and the bytes that a filter saves.

Both sources are the same files, partitioned by month: the Parquet folder is a copy of the table
without its log. Bytes are those that a fit fetches from them, plus the whole of the log.

    python -m benchmarks.lake DATA_FOLDER [--effort fast] [--rows N] [--repeats 1]
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import write_deltalake

from itl_dist._util.progress import Monitor
from itl_dist.data.sources.listing import File
from itl_dist.model.fitted import Model
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.train import plan, train


def write(flights: Path, rows: int | None, folder: Path) -> str:
    """Write the folders ``delta`` and ``parquet``. Returns a filter for the third month."""
    table = pq.read_table(flights)
    if rows is not None:
        table = table.take(np.linspace(0, len(table) - 1, rows).astype(int))
    table = table.set_column(
        table.column_names.index("date"), "date", table["date"].cast(pa.timestamp("us"))
    )
    table = table.append_column("month", pc.strftime(table["date"], "%Y-%m"))
    write_deltalake(folder / "delta", table, partition_by=["month"])
    shutil.copytree(folder / "delta", folder / "parquet", ignore=shutil.ignore_patterns("_*"))
    start, stop = sorted(table["month"].unique().to_pylist())[2:4]
    return f"date >= '{start}-01' AND date < '{stop}-01'"  # It does not name the partitions.


@contextmanager
def counted_reads() -> Iterator[list[int]]:
    """A list that gains the size of each read from a data file."""
    sizes, open_file = [], File.open

    def counting(file: File, **options: Any) -> IO[bytes]:
        handle = open_file(file, **options)
        read = handle.read

        def counted(size: int = -1) -> bytes:
            data = read(size)
            sizes.append(len(data))
            return data

        handle.read = counted
        return handle

    with mock.patch.object(File, "open", counting):
        yield sizes


def fit(source: Path, where: str | None, settings: dict[str, Any]) -> tuple[Model, list[float]]:
    """The model, and the seconds, CPU seconds and megabytes that it took, from opening on."""
    data = {"source": str(source), "target": "delay", "drop": ["month"], "where": where}
    config, monitor = Config.read(None, data=data, model=settings), Monitor()
    wall, cpu = time.perf_counter(), time.process_time()
    with (
        counted_reads() as sizes,
        config.open_training_rows(monitor) as rows,
        config.open_executor() as executor,
    ):
        model = train(config, plan(config, rows, executor, monitor))
    log = sum(file.stat().st_size for file in source.glob("_delta_log/*"))
    return model, [time.perf_counter() - wall, time.process_time() - cpu, (sum(sizes) + log) / 1e6]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/flights_3m.parquet")
    parser.add_argument("--effort", help="passed to the fit")
    parser.add_argument("--kernel", help="passed to the fit")
    parser.add_argument("--rows", type=int, help="use this many, evenly spaced")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    settings = {"effort": args.effort, "kernel": args.kernel, "random_state": 0}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        month = write(args.data / "real" / "flights_3m.parquet", args.rows, folder)
        cases = {
            "Parquet": (folder / "parquet", None),
            "Delta": (folder / "delta", None),
            "Delta, one month": (folder / "delta", month),
        }
        # The first fit pays for imports and compiling.
        fit(folder / "delta", f"{month} AND distance BETWEEN 300 AND 320", settings)
        runs = [[fit(*case, settings) for case in cases.values()] for _ in range(args.repeats)]
    models = [model for model, _ in runs[0]]
    figures = np.median([[measured for _, measured in run] for run in runs], axis=0)
    print("| Source | Rows | Seconds | CPU seconds | MB read |\n|---|--:|--:|--:|--:|")
    for case, model, (wall, cpu, read) in zip(cases, models, figures, strict=True):
        print(f"| {case} | {model.summary['rows']:,} | {wall:.1f} | {cpu:.1f} | {read:.1f} |")
    parquet, delta, one_month = figures
    wall, cpu, _ = delta / parquet
    print(f"\nDelta over Parquet: {wall:.2f} of the time, {cpu:.2f} of the CPU time.")
    print(f"One month over all: {one_month[2] / delta[2]:.2f} of the bytes.")
    print(f"The same model: {np.array_equal(*(it.kernel.coefficients for it in models[:2]))}")


if __name__ == "__main__":
    main()
