"""Forecasts of periods whose targets are known, beside those of the baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import match_columns
from itl_dist.forecasting.baselines import Baselines
from itl_dist.forecasting.features.past import mean_of
from itl_dist.forecasting.forecaster import Ahead, Forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.scenarios import means

MODEL, NAIVE, RECENT = "this model", "seasonal naive", "recent quantiles"
_BATCH_ROWS = 8192
_MOST_VALUES = 12
"""Unless it is asked for, a column makes segments only if it has at most so many values."""
_SIZES = np.array(["small", "medium", "large"], object)


@dataclass(frozen=True)
class Forecasts:
    """For n rows of a panel: where they lie, their targets, and each method's forecast.

    That is (n, 1 + levels): the mean, and then the quantiles. ``units`` scale the errors, and
    ``censored`` counts the rows that are left out because their demand is unknown.
    """

    levels: Array
    series: Array
    periods: Array
    steps: Array
    y: Array
    weights: Array
    units: Array
    methods: dict[str, Array]
    censored: int

    @classmethod
    def of(cls, forecaster: Forecaster, panel: Panel, origin: int) -> "Forecasts":
        """Forecast a panel after ``origin``, which moves on by a horizon at a time."""
        origins = range(origin, panel.origin, forecaster.horizon)
        parts = [part for start in origins for part in _from_origin(forecaster, panel, start)]
        if not parts:
            last = forecaster.columns.clock.name(origin)
            raise InputError(
                f"the data has no target after the origin, {last}, so there is nothing to score"
            )
        series, periods, steps, y, weights, units, *found = map(
            np.concatenate, zip(*parts, strict=True)
        )
        cut = (
            0
            if panel.censored is None
            else np.sum(~np.isnan(panel.censored[:, origin + 1 - panel.first :]))
        )
        methods = dict(zip((MODEL, NAIVE, RECENT), found, strict=True))
        return cls(
            forecaster.task.score_levels,
            series,
            periods,
            steps,
            y,
            weights,
            units,
            methods,
            int(cut),
        )

    def quantiles(self, method: str = MODEL) -> Array:
        """A method's quantiles (n, levels)."""
        return self.methods[method][:, 1:]

    def losses(self, method: str = MODEL) -> Array:
        """A method's pinball loss (n, levels)."""
        residual = self.y[:, None] - self.quantiles(method)
        return np.asarray(residual * (self.levels - (residual < 0)))


def segments_of(forecaster: Forecaster, panel: Panel, by: Sequence[str] = ()) -> dict[str, Array]:
    """By column, each series' segment. By default, the series' sizes, and columns of few values."""
    columns, found = forecaster.columns, {}
    names = [*(column.name for column in columns.series), *columns.fixed]
    try:
        asked = match_columns(names, by)
    except InputError as error:
        raise InputError(f"segments need a series column or a fixed one: {error}") from None
    for name in asked or names:
        codes, labels = columns.series_labels(panel, name)
        if asked or 1 < len(labels) <= _MOST_VALUES:
            found[name] = np.array(labels, object)[codes]
    if not asked and len(panel.keys) >= len(_SIZES):
        history = forecaster.history.of_keys(panel.keys).targets[
            :, -8 * forecaster.features.seasons.cycle :
        ]
        ranks = np.argsort(np.argsort(np.nan_to_num(mean_of(np.abs(history).T)), kind="stable"))
        found["series size"] = _SIZES[ranks * len(_SIZES) // len(ranks)]
    return found


def _from_origin(forecaster: Forecaster, panel: Panel, origin: int) -> Iterator[tuple[Array, ...]]:
    forecaster, levels, horizon = (
        forecaster.with_history(panel, origin),
        forecaster.task.score_levels,
        forecaster.horizon,
    )
    later = panel.until(origin + horizon, horizon, horizon)
    series, places = np.nonzero(~np.isnan(later.targets))
    known = later.columns[: len(forecaster.columns.known.fields), series, places].T
    everything = Ahead(panel.keys, series, origin + 1 + places, known)
    for rows in everything.batches(max(_BATCH_ROWS // horizon, 1)):
        ahead, cells = everything[rows], (series[rows], places[rows])
        X, simple = forecaster.matrix(ahead), Baselines.of(forecaster, ahead, levels)
        weights = (
            np.ones(len(rows))
            if later.weights is None
            else np.nan_to_num(later.weights[cells], nan=1.0)
        )
        ours = np.c_[means(forecaster, X), forecaster.model.answer(X, levels)]
        found = cells[0], ahead.periods, cells[1] + 1, later.targets[cells], weights, simple.unit
        scored = (
            np.ones(len(rows), bool) if later.censored is None else np.isnan(later.censored[cells])
        )
        if scored.any():
            yield tuple(values[scored] for values in (*found, ours, simple.naive, simple.recent))
