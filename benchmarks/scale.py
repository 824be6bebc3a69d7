"""What more rows and more workers buy, on simulated rows whose quantiles are known.

    python -m benchmarks.scale DATA --runs normal:3e6:1 normal:3e6 thorough:3e6 lightgbm:3e6
    python -m benchmarks.scale DATA --runs normal:1e8 --memory-limit 6GB

A run is METHOD:ROWS, or METHOD:ROWS:WORKERS with other than two workers, in a process of its own.
A method is an effort, or lightgbm. DATA holds simulated.py, whose ``World().rows(n, seed)`` gives
X, y and the true quantiles. Results are merged into the output file, and drawn beside it. The
largest run is projected to a billion rows. `benchmarks.cores` times real sets on more cores.
"""

import argparse
import json
import multiprocessing
import resource
import runpy
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from benchmarks import cluster_fit, peers, suite
from benchmarks.cluster_fit import Figures
from benchmarks.paper.markdown import header, row
from itl_dist import load

FILE_ROWS = 1_000_000
DISK_BYTES_A_ROW = 150
PEER_MEMORY = 16 * 2**30
LINES = {
    "Loss over the truth's": ("loss", "{:.3f}", 1),
    "Fit, s": ("seconds", "{:.0f}", 1),
    "Workers' CPU on trees, s": ("trees", "{:.0f}", 1),
    "Workers' CPU on the network, s": ("network", "{:.0f}", 1),
    "Workers' CPU on scans, passes and draws, s": ("row_work", "{:.0f}", 1),
    "Serial share": ("serial_share", "{:.0%}", 1),
    "Rounds of trees": ("rounds", "{}", 1),
    "Passes": ("pass_count", "{}", 1),
    "Features kept in": ("place", "{}", 1),
    "Peak memory of a worker, MB": ("worker", "{:.0f}", 1e-6),
    "Peak memory of the driver, MB": ("driver", "{:.0f}", 1e-6),
    "Traffic, GB": ("traffic", "{:.1f}", 1e-9),
}


def measure(data: Path, method: str, rows: int, workers: int, memory_limit: str) -> Figures:
    """One run's figures. Rows are drawn a file at a time, with the seeds 100, 101 and so on."""
    world = runpy.run_path(str(data / "simulated.py"))["World"]()
    X_test, y_test, truth = world.rows(100_000, 99)
    with tempfile.TemporaryDirectory() as folder:
        if shutil.disk_usage(folder).free < (needed := rows * DISK_BYTES_A_ROW):
            sys.exit(f"this needs {needed / 1e9:.0f} GB under {folder}: free them, or set TMPDIR")
        (source := Path(folder, "rows")).mkdir()
        for k, start in enumerate(range(0, rows, FILE_ROWS)):
            X, y, _ = world.rows(min(FILE_ROWS, rows - start), 100 + k)
            X.assign(y=y).to_parquet(source / f"{k:06}.parquet", row_group_size=125_000)
        if method == "lightgbm":
            resource.setrlimit(resource.RLIMIT_DATA, (PEER_MEMORY, PEER_MEMORY))
            X = pd.read_parquet(source)
            y = X.pop("y").to_numpy()
            outcome = peers.run(method, suite.Split(X, y, X_test, y_test), workers)
            found = {"effort": method, "rows": rows, "workers": workers}
            found["seconds"], quantiles = outcome.fit_seconds, outcome.quantiles
        else:
            out = f"{folder}/model.zarr"
            found = cluster_fit.measure(str(source), out, method, workers, memory_limit)
            quantiles = load(out).predict(X_test, suite.LEVELS)
    losses = [suite.pinball(y_test, each) for each in (quantiles, truth(suite.LEVELS))]
    return found | {"loss": losses[0] / losses[1]}


def report(results: dict[str, Figures]) -> None:
    """A column for each run."""
    header("Runs", "", *results)
    for name, (key, form, unit) in LINES.items():
        row(name, *(form.format(it[key] * unit) if key in it else "" for it in results.values()))


def project(run: Figures, tree_jobs: int | None, replicas: int | None) -> None:
    """A billion rows on 64 workers, if all measured CPU time grows in proportion to the rows.

    Scans, passes and draws use every core. Trees and the network run side by side, each job on all
    threads of one worker, with no more jobs at once than were measured, or than ``tree_jobs`` and
    ``replicas``. Threads are taken to lose nothing, disks and traffic to add no delay, and the
    driver's time to stay as it is.
    """
    title = f"A projection, not a measurement: 1B rows from {run['effort']} on {run['rows']:,}"
    columns = "Features on each, GB", "Rows' work, min", "Jobs, min", "Driver, min", "Fit, min"
    header(title, "Workers", "Threads of each", *columns)
    growth, workers = 1e9 / run["rows"], 64
    widths = {"trees": tree_jobs or run["tree_jobs"], "network": replicas or run["replicas"]}
    for threads in (1, 8):
        longest = max(run[kind] / max(width, 1) for kind, width in widths.items())
        jobs = max(longest, (run["trees"] + run["network"]) / workers)
        parts = growth * run["row_work"] / workers / threads, growth * jobs / threads, run["serial"]
        minutes = (f"{seconds / 60:.1f}" for seconds in (*parts, sum(parts)))
        row(workers, threads, f"{run['row_bytes'] / workers:.1f}", *minutes)


def plot(runs: pd.DataFrame, picture: Path) -> None:
    """Excess loss against rows, and against time."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

    figure = Figure((9, 3.6), layout="constrained")
    by_rows, by_time = figure.subplots(1, 2, sharey=True)
    for method, series in runs[runs["workers"] == 2].sort_values("rows").groupby("effort"):
        for axes, x in ((by_rows, "rows"), (by_time, "seconds")):
            axes.plot(
                series[x], series["loss"] - 1, "s--" if method == "lightgbm" else "o-", label=method
            )
    by_rows.set(xscale="log", xlabel="training rows", ylabel="loss above the truth's", ylim=0)
    by_time.set(xscale="log", xlabel="seconds to fit, on two cores")
    by_rows.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axes in (by_rows, by_time):
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())
        axes.grid(alpha=0.25)
    by_rows.legend(frameon=False)
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", nargs="*", default=["normal:3e6:1", "normal:3e6"])
    parser.add_argument("--memory-limit", default="3GB")
    parser.add_argument("--tree-jobs", type=int, help="of a round, on a billion rows")
    parser.add_argument("--replicas", type=int, help="of a network, on a billion rows")
    parser.add_argument("--out", type=Path, default=Path("build/scale.json"))
    args = parser.parse_args()
    results = json.loads(args.out.read_text()) if args.out.exists() else {}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for name in args.runs:
        method, rows, workers = [*name.split(":"), "2"][:3]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            run = args.data, method, int(float(rows)), int(workers), args.memory_limit
            results[name] = pool.submit(measure, *run).result()
        args.out.write_text(json.dumps(results, indent=1))
    report(results)
    if profiled := [run for run in results.values() if "row_work" in run]:
        project(max(profiled, key=lambda run: run["rows"]), args.tree_jobs, args.replicas)
    plot(pd.DataFrame(results.values()), args.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
