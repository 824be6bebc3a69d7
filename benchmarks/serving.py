"""What serving adds to `predict`: one row's latency on loopback, and rows a second in batches.

    python -m benchmarks.serving [--rows N] [--requests N] [--batch N]

The rows are simulated. `itl serve` and an empty handler on the same stack run in separate
processes, and get the same bytes over one open connection. The three timings take turns, so that
a change in the machine's speed meets them alike. The target for one row is a median of at most the
empty handler's plus 1.5 times `predict`'s: a ratio to that bound of at most 1.
"""

import argparse
import functools
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

import numpy as np
import pandas as pd
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.scoring import simulate
from itl_dist import InfiniteQuantileRegressor
from itl_dist._util.records import Array
from itl_dist.serving.server import http_server, listen

LEVELS = [0.1, 0.5, 0.9]
SETTINGS = {"kernel": "partition+laplace", "n_trees": 150, "n_leaves": 63, "n_centers": 256}
TURNS = 20
HEADER = [
    "`predict` is given",
    "Empty handler, ms",
    "`predict`, ms",
    "Served, ms",
    "Served to the bound",
    "99th percentile: empty, ms",
    "99th percentile: served, ms",
    "Batches: served, rows a second",
    "Batches: `predict`, rows a second",
]


def serve_empty() -> None:
    """Read each body, and answer nothing."""

    async def empty(request: Request) -> JSONResponse:
        await request.body()
        return JSONResponse({})

    with listen("127.0.0.1", 0) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        http_server(Starlette(routes=[Route("/predict", empty, methods=["POST"])])).run([listener])


@contextmanager
def server(module: str, function: str, *arguments: str) -> Iterator[Callable[[bytes], bytes]]:
    """Start a server, and give a function that posts a body to it."""
    command = [sys.executable, "-c", f"from {module} import {function}; {function}()", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            if not (address := re.search(r"http://(\S+)", line)):
                sys.exit(line + process.stderr.read())
            with closing(HTTPConnection(address[1])) as connection:
                yield functools.partial(post, connection)
        finally:
            process.terminate()


def post(connection: HTTPConnection, body: bytes) -> bytes:
    """The reply to one request."""
    connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    if response.status != 200:
        sys.exit(response.read().decode())
    return response.read()


def body_of(X: Any) -> bytes:
    """The request for the rows of an array or a frame."""
    rows = json.loads(pd.DataFrame(X).to_json(orient="records", date_format="iso"))
    return json.dumps({"rows": rows, "levels": LEVELS}).encode()


def timings(calls: list[Callable[[], object]], count: int) -> Array:
    """Seconds (calls, about count). Each call runs many times in a row, so its caches are warm."""
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(TURNS):
        for call, times in zip(calls, seconds, strict=True):
            for _ in range(max(count // TURNS, 1)):
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
    return np.array(seconds)


def tables(rows: int) -> Iterator[tuple[str, Any, Array]]:
    """The input on which `predict` is fastest, and one with every kind of column."""
    X, y = simulate(rows, 0)
    X = X.round(6)
    yield "An array of 8 numbers", X, y
    frame = pd.DataFrame(X[:, :6], columns=list("abcdef"))
    frame["store"] = [f"store {int(10 * abs(value))}" for value in X[:, 6]]
    frame["time"] = pd.date_range("2024-01-01", periods=rows, freq="h")
    yield "A frame of 6 numbers, a category and a time", frame, y


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="training rows")
    parser.add_argument("--requests", type=int, default=4000, help="one-row requests")
    parser.add_argument("--batch", type=int, default=1000, help="rows in a batch")
    options = parser.parse_args()
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    with server("benchmarks.serving", "serve_empty") as empty:
        for name, X, y in tables(options.rows):
            model = InfiniteQuantileRegressor(**SETTINGS, validation_fraction=0).fit(X, y)
            row, batch = X[:1], X[: options.batch]
            one, many = body_of(row), body_of(batch)
            predict = functools.partial(model.set_params(n_jobs=1).predict, levels=LEVELS)
            with tempfile.TemporaryDirectory() as folder:
                model.save(path := f"{folder}/model.zarr")
                with server("itl_dist.cli.main", "main", "serve", path, "--port=0") as served:
                    answers = json.loads(served(many))["predictions"]
                    np.testing.assert_array_equal(answers, predict(batch))
                    calls = [(empty, one), (predict, row), (served, one)]
                    ms = 1e3 * timings([functools.partial(*c) for c in calls], options.requests)
                    calls = [(served, many), (predict, batch)]
                    seconds = timings([functools.partial(*call) for call in calls], TURNS)
            medians, tails = np.median(ms, axis=1), np.quantile(ms[[0, 2]], 0.99, axis=1)
            ratio = medians[2] / (medians[0] + 1.5 * medians[1])
            cells = [f"{figure:.2f}" for figure in (*medians, ratio, *tails)]
            cells += [f"{rate:,.0f}" for rate in len(batch) / np.median(seconds, axis=1)]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
