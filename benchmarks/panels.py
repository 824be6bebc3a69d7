"""The panels, their origins and their score, written apart from the library's own."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.suite import LEVELS


@dataclass(frozen=True)
class LongTable:
    """A panel's rows, with its entry of ``panels.toml``."""

    frame: pd.DataFrame
    entry: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, name: str) -> "LongTable":
        """m5_two_stores has the columns of m5_400."""
        entries = tomllib.loads((folder / "panels.toml").read_text())
        entry = entries.get(name, entries["m5_400"])
        columns = [entry["time"], *entry["series"], *entry["known"], entry["target"]]
        return cls(pd.read_parquet(folder / "panels" / f"{name}.parquet", columns=columns), entry)

    @property
    def settings(self) -> dict[str, Any]:
        """The forecaster's arguments."""
        entry = self.entry
        return {
            "horizon": entry["horizon"],
            "time_column": entry["time"],
            "series_columns": entry["series"],
        }

    def split(self, horizons: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The rows before the origin so many horizons from the end, and those to score."""
        time, keys, horizon = self.entry["time"], self.entry["series"], self.entry["horizon"]
        times = np.sort(self.frame[time].unique())[-horizons * horizon :][:horizon]
        past = self.frame[self.frame[time] < times[0]]
        targets = past.sort_values(time).groupby(keys, observed=True)[self.entry["target"]]
        changes = targets.diff().abs().groupby([past[key] for key in keys], observed=True).mean()
        scales = changes[(targets.size() >= horizon) & (changes > 0)].rename("scale")
        return past, self.frame[self.frame[time].isin(times)].merge(scales.reset_index(), on=keys)

    def inputs_and_target(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
        """X and y."""
        target = self.entry["target"]
        return rows[self.frame.columns.drop(target)], rows[target]

    def score(self, rows: pd.DataFrame, quantiles: np.ndarray) -> float:
        """The mean pinball loss, each row's over its series' mean change."""
        residual = rows[self.entry["target"]].to_numpy()[:, None] - quantiles
        losses = np.maximum(LEVELS * residual, (LEVELS - 1) * residual).mean(axis=1)
        return float(np.mean(losses / rows["scale"]))


def covered(y: np.ndarray, band: np.ndarray) -> np.ndarray:
    """The shares of targets strictly inside a band (n, 2), and inside it or on its ends."""
    low, high = band.T
    return np.array([np.mean((low < y) & (y < high)), np.mean((low <= y) & (y <= high))])
