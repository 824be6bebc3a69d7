"""Quantile fits at each effort against four tree ensembles, on the nine real sets.

Each fit runs in a process of its own. XGBoost, CatBoost and the forest are stopped after ten
minutes of processor time for each thread. Results are merged
into the output file, so a later run may repeat some methods only.
"""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
import timeit
import warnings
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks import accuracy_report, peers, suite

METHODS = [*accuracy_report.EFFORTS, *peers.PEERS]
UNLIMITED = [*accuracy_report.EFFORTS, "lightgbm"]
TIME_LIMIT = 600


def run_itl(data: suite.Split, threads: int, **settings: Any) -> tuple[peers.Outcome, Any]:
    """Time a default fit, with the compiled code already loaded."""
    from itl_dist import InfiniteQuantileRegressor

    first = InfiniteQuantileRegressor(
        n_trees=2, n_centers=8, network_share=0.5, max_iter=2, n_jobs=threads, validation_fraction=0
    )
    with warnings.catch_warnings(action="ignore"):
        first.fit(data.X_train[:1000], data.y_train[:1000]).predict(data.X_test[:10])
    model = InfiniteQuantileRegressor(random_state=0, n_jobs=threads, **settings)
    start, used = time.perf_counter(), time.process_time()
    model.fit(data.X_train, data.y_train)
    fitted, used = time.perf_counter(), time.process_time() - used
    quantiles = model.predict(data.X_test, levels=suite.LEVELS)
    seconds = fitted - start, used, time.perf_counter() - fitted
    return peers.Outcome(quantiles, *seconds, suite.crossing_share(quantiles)), model


def serving_costs(model: Any, data: suite.Split) -> dict[str, float]:
    """The time to score 99 levels for every test row and for one, and the stored model's size."""
    start = time.perf_counter()
    model.predict(data.X_test, levels=np.arange(1, 100) / 100)
    seconds = time.perf_counter() - start
    one = data.X_test[:1]
    one = one.to_numpy() if model._model.encoder.numeric else pa.table(one)
    timings = timeit.repeat(lambda: model.predict(one, suite.LEVELS), number=20, repeat=50)
    one_row = min(timings) / 20
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model.zarr")
        size = sum(it.stat().st_size for it in Path(folder).rglob("*") if it.is_file())
    return {"seconds_for_99_levels": seconds, "seconds_for_one_row": one_row, "model_bytes": size}


def measure(folder: Path, name: str, method: str, threads: int) -> dict[str, float]:
    """Scores and times of one method on one set."""
    if method not in UNLIMITED:
        resource.setrlimit(resource.RLIMIT_CPU, (TIME_LIMIT * threads,) * 2)
    data = suite.split(folder, "quantile", name)
    if method in accuracy_report.EFFORTS:
        outcome, model = run_itl(data, threads, effort=method)
        extra = serving_costs(model, data)
    else:
        outcome, extra = peers.run(method, data, threads), {}
    return extra | {
        "pinball": suite.pinball(data.y_test, outcome.quantiles),
        "coverage_error": suite.coverage_error(data.y_test, outcome.quantiles),
        "coverage_bound": 0.01 + 4.5 / np.sqrt(len(data.y_train) + len(data.y_test)),
        "crossing_share": outcome.crossing_share,
        "fit_seconds": outcome.fit_seconds,
        "fit_core_seconds": outcome.fit_core_seconds,
        "predict_seconds": outcome.predict_seconds,
    }


def main() -> None:
    """Run the chosen methods on the chosen sets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds suite.toml and real/")
    parser.add_argument("--out", type=Path, default=Path("build/accuracy.json"))
    parser.add_argument("--sets", nargs="*")
    parser.add_argument("--methods", nargs="*", default=METHODS, choices=METHODS)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    results = json.loads(args.out.read_text()) if args.out.exists() else {}
    args.out.parent.mkdir(parents=True, exist_ok=True)
    for name in args.sets or suite.catalogue(args.data, "quantile"):
        for method in args.methods:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                try:
                    record = pool.submit(measure, args.data, name, method, args.threads).result()
                except BrokenProcessPool:
                    if method in UNLIMITED:
                        raise
                    record = None
            results.setdefault(name, {})[method] = record
            args.out.write_text(json.dumps(results, indent=1))
            print(name, method, record or "stopped after ten minutes", flush=True)
    accuracy_report.show(results, args.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
