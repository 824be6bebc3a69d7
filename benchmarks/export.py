"""ONNX files of the suite's default models: agreement with `predict`, speed and size.

    python -m benchmarks.export DATA [--models FOLDER] [--sets NAME ...] [--rows N] [--repeats N]

Models and LightGBM's boosters are kept in --models, and a later run reuses them. Everything scores
on one thread, at the suite's nine levels. Agreement is for all test rows, and speed for --rows.
"""

import argparse
import functools
import tempfile
import time
import warnings
from pathlib import Path

import lightgbm as lgb
import numpy as np
import pandas as pd

import itl_dist
from benchmarks import peers, suite
from benchmarks.fused import best_seconds
from benchmarks.suite import LEVELS, Split
from itl_dist.export.check import open_session
from itl_dist.export.encoder import encode
from itl_dist.export.file import to_onnx
from itl_dist.export.serialize import serialize
from itl_dist.export.trees import leaves_of
from itl_dist.inference.predictor import Predictor
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.fitted import Model
from itl_dist.storage.models import load_model

TOLERANCE = 1e-4
HEADER = [
    "Set",
    "Test rows",
    "Rows beyond 1e-4 deviations",
    "Of those, by one step of a rounded target",
    "Largest other difference, in deviations",
    "Rows in another leaf",
    "Rows that cross",
    "One row, ms",
    "Batch, µs a row",
    "Times as fast as LightGBM's nine",
    "Times as fast as `predict`",
    "File, MB",
    "Over the stored model",
    "Export, s",
]


def stored_model(data: Split, path: Path) -> Path:
    """The path of the default model, which is fitted if it is not there."""
    if not path.exists():
        model = itl_dist.InfiniteQuantileRegressor(n_jobs=1, random_state=0)
        model.fit(data.X_train, data.y_train).save(path)
    return path


def booster(data: Split, level: float, path: Path) -> lgb.Booster:
    """The suite's LightGBM model of one level, for typed rows. It is fitted if it is not there."""
    if not path.exists():
        held = peers.validation_split(data)
        rate, leaves, rounds = peers.boosting_schedule(len(held.X_train))
        train = lgb.Dataset(held.X_train, held.y_train)
        settings = {"objective": "quantile", "alpha": level, "num_threads": 1, "verbose": -1}
        lgb.train(
            settings | {"learning_rate": rate, "num_leaves": leaves},
            train,
            rounds,
            valid_sets=[train.create_valid(held.X_test, held.y_test)],
            callbacks=[lgb.early_stopping(peers.PATIENCE, verbose=False)],
        ).save_model(path)
    return lgb.Booster(model_file=path)


def file_inputs(model: Model, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """A frame's columns as the file takes them."""
    inputs = {}
    for column in model.encoder.columns:
        values = frame[column.name]
        if column.kind == "category":
            array = np.where(values.isna(), "", values.astype(str)).astype(object)
        elif column.kind == "timestamp":
            array = (values - pd.Timestamp(0, tz=values.dt.tz)).dt.total_seconds().to_numpy()
        else:
            array = values.to_numpy(float, na_value=np.nan)
        inputs[column.name] = array[:, None]
    return inputs


def rows_in_another_leaf(model: Model, inputs: dict[str, np.ndarray], X: np.ndarray) -> int:
    """How many rows the file's trees send elsewhere than the model's, which reads them as X."""
    encoded, differs = encode(model.encoder, ()), np.zeros(len(X), bool)
    for part in model.kernel.basis.parts:
        if isinstance(part, PartitionBasis):
            outputs = {"leaves": leaves_of(part, encoded.X)}
            content = serialize(encoded.inputs, outputs, {"leaves": part.leaf_counts.shape}, {})
            firsts = np.cumsum(part.leaf_counts) - part.leaf_counts
            found = open_session(content).run(None, inputs)[0] - firsts
            differs |= (found != part.features(X, "float32").T).any(axis=1)
    return int(differs.sum())


def measure(name: str, data: Split, folder: Path, rows: int, repeats: int) -> list[str]:
    """The cells of one set."""
    path = stored_model(data, folder / f"{name}.zarr")
    model, estimator = load_model(path), itl_dist.load(path).set_params(n_jobs=1)
    expected, start = estimator.predict(data.X_test, LEVELS), time.perf_counter()
    content = to_onnx(model, LEVELS).content
    export_seconds = time.perf_counter() - start
    run = functools.partial(open_session(content).run, ["predictions"])
    inputs = file_inputs(model, data.X_test)
    found = run(inputs)[0]
    gaps, deviation = np.abs(found - expected), data.y_train.std()
    step = model.task.scale.step
    one_step = np.isclose(gaps, step) & (step > 0)
    beyond = gaps > TOLERANCE * deviation
    X = Predictor.of(model).encode(data.X_test)[0]

    typed = peers.typed(data)
    boosters = [booster(typed, it, folder / f"{name}-lightgbm-{it}.txt") for it in LEVELS]
    batch = {column: values[:rows] for column, values in inputs.items()}
    ours, peer, python = best_seconds(
        [
            lambda: run(batch),
            lambda: [it.predict(typed.X_test[:rows], num_threads=1) for it in boosters],
            lambda: estimator.predict(data.X_test[:rows], LEVELS),
        ],
        repeats,
    )
    singles = [{column: values[[k]] for column, values in inputs.items()} for k in range(500)]
    one_row = np.median(best_seconds([functools.partial(run, it) for it in singles], 1))
    stored = sum(it.stat().st_size for it in path.rglob("*") if it.is_file())
    return [
        name,
        f"{len(found):,}",
        f"{beyond.any(axis=1).sum():,}",
        f"{(beyond.any(axis=1) & (one_step | ~beyond).all(axis=1)).sum():,}",
        f"{gaps[~one_step].max() / deviation:.1e}",
        f"{rows_in_another_leaf(model, inputs, X):,}",
        f"{(np.diff(found) < 0).any(axis=1).sum():,}",
        f"{1e3 * one_row:.2f}",
        f"{1e6 * ours / min(rows, len(found)):.1f}",
        f"{peer / ours:.1f}",
        f"{python / ours:.2f}",
        f"{len(content) / 1e6:.2f}",
        f"{len(content) / stored:.2f}",
        f"{export_seconds:.1f}",
    ]


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of suite.toml")
    parser.add_argument("--models", type=Path, help="where fitted models are kept")
    parser.add_argument("--sets", nargs="+", help="by default all nine")
    parser.add_argument("--rows", type=int, default=5000, help="the most rows of a timed batch")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    warnings.simplefilter("ignore", itl_dist.ItlWarning)
    print(f"| {' | '.join(HEADER)} |\n{'|---' * len(HEADER)}|")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.models or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name in options.sets or suite.catalogue(options.data, "quantile"):
            data = suite.split(options.data, "quantile", name)
            cells = measure(name, data, folder, options.rows, options.repeats)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
