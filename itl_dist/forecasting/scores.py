"""Forecasts of periods whose targets are known, beside the seasonal naive forecast."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import chunks

BAND = 0.05, 0.95


@dataclass(frozen=True)
class Forecasts:
    """For n rows of a panel: where they lie, their targets, and two forecasts (n, levels)."""

    levels: Array
    series: Array
    periods: Array
    steps: Array
    y: Array
    answers: Array
    naive: Array

    @classmethod
    def of(cls, forecaster: Forecaster, panel: Panel, origin: int) -> "Forecasts":
        """Forecast a panel after ``origin``, which moves on by a horizon at a time."""
        if panel.origin <= origin:
            last = forecaster.columns.clock.name(origin)
            raise InputError(
                f"the data has no target after the origin, {last}, so there is nothing to score"
            )
        origins = range(origin, panel.origin, forecaster.horizon)
        parts = [part for start in origins for part in _from_origin(forecaster, panel, start)]
        return cls(forecaster.task.score_levels, *map(np.concatenate, zip(*parts, strict=True)))

    def losses(self, answers: Array) -> Array:
        """The pinball loss (n, levels)."""
        residual = self.y[:, None] - answers
        return np.asarray(residual * (self.levels - (residual < 0)))

    def scores(self) -> dict[str, Any]:
        """Plain numbers and lists. ``skill`` is the share of the naive loss that is saved."""
        losses, naive = self.losses(self.answers), self.losses(self.naive)
        coverage = self._coverage(np.zeros(len(self.y), np.intp), self.answers)[0]
        steps, group = np.unique(self.steps, return_inverse=True)
        rows, ends = np.bincount(group), np.searchsorted(self.levels, BAND)

        def band(answers: Array) -> Array:
            return np.diff(self._coverage(group, answers)[:, ends])[:, 0]

        by_step = {
            "step": steps,
            "rows": rows,
            "loss": np.bincount(group, losses.mean(axis=1)) / rows,
            "naive_loss": np.bincount(group, naive.mean(axis=1)) / rows,
            "band_coverage": band(self.answers),
            "naive_band_coverage": band(self.naive),
        }
        return {
            "task": "forecast",
            "rows": len(self.y),
            "loss": float(losses.mean()),
            "naive_loss": float(naive.mean()),
            "skill": float(1 - losses.mean() / naive.mean()) if naive.any() else 0.0,
            "coverage_error": float(np.abs(coverage - self.levels).max()),
            "levels": self.levels.tolist(),
            "coverage": coverage.tolist(),
            "loss_by_level": losses.mean(axis=0).tolist(),
            "by_step": {name: values.tolist() for name, values in by_step.items()},
        }

    def _coverage(self, group: Array, answers: Array) -> Array:
        """By group, the share nearest to each level between those below and at most its answer."""
        below, at_most = (
            np.column_stack([np.bincount(group, column) for column in flags.T])
            / np.bincount(group)[:, None]
            for flags in (self.y[:, None] < answers, self.y[:, None] <= answers)
        )
        return np.asarray(np.clip(self.levels, below, at_most))


def _from_origin(forecaster: Forecaster, panel: Panel, origin: int) -> Iterator[tuple[Array, ...]]:
    forecaster, task = forecaster.with_history(panel, origin), forecaster.task
    horizon, levels = forecaster.horizon, task.score_levels
    ahead = panel.until(origin + horizon, horizon, horizon)
    for cells in chunks(np.argwhere(~np.isnan(ahead.targets))):
        series, places = cells.T
        distinct, position = np.unique(series, return_inverse=True)
        lagged, history = forecaster.lagged(panel.keys[distinct], position, origin + 1 + places)
        known = ahead.columns[: len(forecaster.columns.known.fields), series, places].T
        X = forecaster.encode_lagged(lagged, history, known)
        point, deviation = lagged.naive()
        naive = Curves(
            ndtri(levels), point[:, None] + np.outer(deviation, ndtri(levels)), forecaster.scale
        )
        answers = forecaster.model.answer(X, levels), task.answer(naive, levels)
        yield series, lagged.periods, 1 + places, ahead.targets[series, places], *answers
