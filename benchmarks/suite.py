"""The real-data suite: its split and its scores, written apart from the library's own."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


@dataclass(frozen=True)
class Split:
    """Training and test rows of one data set."""

    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def catalogue(folder: Path, family: str) -> dict[str, dict[str, Any]]:
    """The sets that ``suite.toml`` lists under ``quantile``, ``cost`` or ``level_set``."""
    return dict(tomllib.loads((folder / "suite.toml").read_text())[family])


def read(folder: Path, family: str, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Inputs and target, without the listed columns and the rows that lack a target."""
    entry = catalogue(folder, family)[name]
    frame = pd.read_parquet(folder / "real" / f"{name}.parquet")
    frame = frame.drop(columns=entry.get("drop", [])).dropna(subset=[entry["target"]])
    return frame.drop(columns=entry["target"]), frame[entry["target"]]


def split(folder: Path, family: str, name: str) -> Split:
    """Shuffle with seed 0 and keep the first fifth for testing."""
    X, y = read(folder, family, name)
    order = np.random.RandomState(0).permutation(len(X))
    test, train = np.split(order, [len(X) // 5])
    return Split(X.iloc[train], y.to_numpy()[train], X.iloc[test], y.to_numpy()[test])


def pinball(y: np.ndarray, quantiles: np.ndarray, levels: np.ndarray = LEVELS) -> float:
    """Pinball loss, averaged over rows and levels."""
    residual = y[:, None] - quantiles
    return float(np.maximum(levels * residual, (levels - 1) * residual).mean())


def coverage_error(y: np.ndarray, quantiles: np.ndarray, levels: np.ndarray = LEVELS) -> float:
    """Largest distance from a level to [share of y below, share of y at or below]."""
    below, at_most = (y[:, None] < quantiles).mean(0), (y[:, None] <= quantiles).mean(0)
    return float(np.maximum(np.maximum(below - levels, levels - at_most), 0).max())


def crossing_share(quantiles: np.ndarray) -> float:
    """Share of rows in which some quantile lies below the one before it."""
    return float((np.diff(quantiles, axis=1) < 0).any(axis=1).mean())
