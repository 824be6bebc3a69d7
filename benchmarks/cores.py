"""What more cores buy the default fit of a real set, beside LightGBM in the same run.

    python -m benchmarks.cores DATA --sets flights_3m --span SPAN.py
    python -m benchmarks.cores DATA --sets protein_casp --runs threads:1 threads:2

A run is threads:N, workers:N for single-threaded Dask workers, or lightgbm:N on N threads, each in
a process of its own. copies:N is N separate one-thread fits at once, over N: virtual cores often
share a real one, and this shows the most that the machine can give. Times leave out starting the
workers and loading compiled code. One LightGBM model is a ninth of the time of its nine levels.

With --span, a last fit on 16 threads estimates what 16 cores would give. SPAN.py has a context
manager ``measured()``, whose result's ``span`` adds up the CPU time of the busiest thread, window
by window.
"""

import argparse
import multiprocessing
import runpy
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks import peers, suite
from benchmarks.paper.markdown import header, row
from itl_dist import InfiniteQuantileRegressor
from itl_dist.executors.local_cluster import connect

KINDS = "threads", "workers", "copies", "lightgbm"
SPAN_THREADS = 16
WARM_UP = {"n_trees": 2, "n_centers": 8, "network_share": 0.5, "max_iter": 2}


def cpu_seconds() -> float:
    """The CPU time of this process and its children."""
    family = psutil.Process(), *psutil.Process().children(recursive=True)
    return sum(sum(process.cpu_times()[:2]) for process in family)


def measure(folder: Path, name: str, run: str, span: Path | None = None) -> dict[str, float]:
    """The seconds, CPU seconds and test loss of one run, and its span if that is asked for."""
    data, (kind, count) = suite.split(folder, "quantile", name), run.split(":")
    if kind == "lightgbm":
        outcome = peers.run(kind, data, int(count))
        return {
            "seconds": outcome.fit_seconds / len(suite.LEVELS),
            "cpu": outcome.fit_core_seconds / len(suite.LEVELS),
            "loss": suite.pinball(data.y_test, outcome.quantiles),
        }
    model = InfiniteQuantileRegressor(random_state=0, n_jobs=int(count))
    with ExitStack() as stack:
        client = stack.enter_context(connect(workers=int(count))) if kind == "workers" else None
        with warnings.catch_warnings(action="ignore"):
            first = InfiniteQuantileRegressor(validation_fraction=0, n_jobs=int(count), **WARM_UP)
            first.fit(data.X_train[:3000], data.y_train[:3000], client=client)
        took = stack.enter_context(runpy.run_path(str(span))["measured"]()) if span else None
        started, used = time.perf_counter(), cpu_seconds()
        model.fit(data.X_train, data.y_train, client=client)
        found = {"seconds": time.perf_counter() - started, "cpu": cpu_seconds() - used}
    found["loss"] = suite.pinball(data.y_test, model.predict(data.X_test, suite.LEVELS))
    return found | ({"span": took.span, "seen": took.work} if took else {})


def apart(*arguments: object) -> dict[str, float]:
    """`measure` in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def copies(folder: Path, name: str, count: int) -> dict[str, float]:
    """The figures of a fit that is shared perfectly between so many busy cores."""
    with ThreadPoolExecutor(count) as pool:
        each = list(pool.map(lambda _: apart(folder, name, "threads:1"), range(count)))
    seconds, cpu = (sum(it[key] for it in each) / count for key in ("seconds", "cpu"))
    return {"seconds": seconds / count, "cpu": cpu, "loss": each[0]["loss"]}


def report(folder: Path, name: str, runs: list[str], span: Path | None) -> None:
    """A row for each run, as it ends. LightGBM and one thread come first, as the others' scale."""
    columns = "Fit, s", "CPU, s", "Speed-up", "Loss", "Loss over LightGBM's", "LightGBM models"
    header(name, "Run", *columns)
    peer_runs, found = [run for run in runs if run.startswith("lightgbm")], {}
    for run in dict.fromkeys([*peer_runs, "threads:1", *runs]):
        kind, count = run.split(":")
        this = copies(folder, name, int(count)) if kind == "copies" else apart(folder, name, run)
        found[run], peer = this, found.get(f"lightgbm:{count}")
        row(
            run,
            f"{this['seconds']:.1f}",
            f"{this['cpu']:.1f}",
            "" if run in peer_runs else f"{found['threads:1']['seconds'] / this['seconds']:.2f}",
            f"{this['loss']:.8g}",
            f"{this['loss'] / found[peer_runs[0]]['loss']:.3f}" if peer_runs else "",
            f"{this['seconds'] / peer['seconds']:.2f}" if peer else "",
        )
    if span:
        wide, one = apart(folder, name, f"threads:{SPAN_THREADS}", span), found["threads:1"]["cpu"]
        print(
            f"\nAn estimate for {SPAN_THREADS} cores: one thread's {one:.1f} CPU seconds over a "
            f"span of {wide['span']:.1f} is {one / wide['span']:.1f} times. That fit took "
            f"{wide['cpu']:.1f} CPU seconds, of which the estimate saw {wide['seen']:.1f}: it "
            f"misses threads that end within a window. Its loss is {wide['loss']:.8g}."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["flights_3m"])
    parser.add_argument("--runs", nargs="+", default=[f"{kind}:2" for kind in KINDS])
    parser.add_argument("--span", type=Path)
    args = parser.parse_args()
    if odd := {run.split(":")[0] for run in args.runs} - set(KINDS):
        parser.error(f"a run is threads:N, workers:N, copies:N or lightgbm:N, not {min(odd)}")
    for name in args.sets:
        report(args.data, name, args.runs, args.span)


if __name__ == "__main__":
    main()
