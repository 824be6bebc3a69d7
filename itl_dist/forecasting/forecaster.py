"""A model of quantiles, with the history of the series from which its rows are made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice, Notices
from itl_dist._util.records import Array, StoredAs, record
from itl_dist.data.columns import listing
from itl_dist.data.encoder import Column, Encoder
from itl_dist.data.spelling import match_names
from itl_dist.data.strays import encode_with_notices, refuse_unseen
from itl_dist.forecasting.columns import TableColumns, encode, with_columns
from itl_dist.forecasting.copula import Copula
from itl_dist.forecasting.features.base import BASE, SCALE, Features, Queries
from itl_dist.forecasting.features.nearby import nearby_in_panel
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.shocks import forget_shocks
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks import Task

_NEW_SERIES = "there is no history for {count:,} of the rows, which are forecast as new series"
_ALONE = (
    "{count:,} of the rows have no row for the period before or after, whose known columns this "
    "model reads too: ask about the whole horizon at once"
)
_BATCH_CELLS = 2**19
"""The periods of history, or of the horizon, over the series whose features are made at once."""


@dataclass(frozen=True)
class Ahead:
    """Row i is ``periods[i]`` of the series ``keys[series[i]]``, with the fields ``known[i]``."""

    keys: Array
    series: Array
    periods: Array
    known: Array

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, rows: Array | slice) -> "Ahead":
        present, series = np.unique(self.series[rows], return_inverse=True)
        return Ahead(self.keys[present], series, self.periods[rows], self.known[rows])

    def batches(self, size: int) -> list[Array]:
        """The numbers of the rows of ``size`` series at a time, by series."""
        order = np.argsort(self.series, kind="stable")
        cuts = np.searchsorted(self.series[order], np.arange(size, len(self.keys), size))
        return [rows for rows in np.split(order, cuts) if len(rows)]


@record("forecaster")
class Forecaster:
    """``history`` is as long as the ``features`` need, and ends at the origin.

    ``fitted_until`` is the last period that the model has learned from. ``scale`` rounds and bounds
    a forecast.
    """

    model: Annotated[Model, StoredAs("")]
    columns: TableColumns
    features: Features
    horizon: int
    history: Annotated[Panel, StoredAs("forecast_history")]
    copula: Copula
    fitted_until: int
    scale: TargetScale

    def with_history(self, panel: Panel, origin: int | None = None) -> "Forecaster":
        """The forecaster from a panel's last period, or from an earlier ``origin``."""
        clock, origin = self.columns.clock, panel.origin if origin is None else origin
        length = int(np.clip(origin + 1 - panel.first, 1, self.features.lookback))
        history = panel.trimmed(origin, length, self.features.recent)
        if not len(history.keys):
            raise InputError(f"no series has a target up to {clock.name(origin)}")
        forget_shocks(self.columns, history)
        described = {
            "series": len(history.keys),
            "frequency": clock.frequency,
            "origin": clock.name(origin),
        }
        return replace(self, history=history).with_summary(self.summary | described)

    def future(self) -> pa.Table:
        """The keys and times of the next horizon, for the series that have not ended."""
        alive = self.history.observed(max(2 * self.horizon, 8 * self.features.seasons.cycle))
        return self.rows_of(self.history.keys[alive], np.full(alive.sum(), self.horizon))

    def rows_of(self, keys: Array, lengths: Array) -> pa.Table:
        """The keys and times of so many of the next periods of each series."""
        columns, series = self.columns, np.repeat(np.arange(len(keys)), lengths)
        each = zip(columns.key_columns(keys).items(), columns.key_types, strict=True)
        found = {name: _typed(key, kind).take(series) for (name, key), kind in each}
        times = pa.array(columns.clock.times(self.history.origin + 1 + np.arange(self.horizon)))
        steps = np.arange(len(series)) - (np.cumsum(lengths) - lengths)[series]
        return pa.table(found | {columns.clock.column: times.take(steps)})

    def require_no_known_columns(self) -> None:
        """Refuse to make up the rows of the future, if they need more than keys and times."""
        if known := [repr(column.name) for column in self.columns.varying]:
            raise InputError(
                f"the model needs {listing(known)} for the periods ahead: give the rows of the "
                "future, with those, the time and the series columns"
            )

    def with_fixed_columns(self, table: pa.Table, wanted: Sequence[str]) -> pa.Table:
        """The table with any of the wanted columns that it lacks and that are fixed."""
        given = match_names(table.column_names, wanted)
        for name in match_names(
            self.columns.fixed, [it for it in wanted if it not in given]
        ).values():
            keys, series = self.columns.keys(table)
            codes, labels = self.columns.series_labels(self.history.of_keys(keys), name)
            table = table.append_column(name, pa.array(labels, pa.string()).take(codes[series]))
        return table

    def periods(self, table: pa.Table) -> Array:
        """The period (n,) of each row to forecast, if all lie within the horizon."""
        clock, origin = self.columns.clock, self.history.origin
        periods = clock.periods(table[clock.column])
        if np.isnan(periods).any():
            raise InputError(f"the time column {clock.column!r} has a missing value")
        if len(outside := periods[(periods <= origin) | (periods > origin + self.horizon)]):
            fault = "is past the horizon" if outside[0] > origin else "is not after the origin"
            raise InputError(
                f"{clock.column!r} holds {clock.name(outside[0])}, which {fault}: this model "
                f"forecasts {self.span}. An update with newer rows moves the origin"
            )
        return periods.astype(np.int64)

    @property
    def span(self) -> str:
        """The horizon in words."""
        first, last = (self.columns.clock.name(self.history.origin + k) for k in (1, self.horizon))
        return f"{self.horizon} periods, from {first} to {last}"

    def read(self, table: pa.Table) -> tuple[Ahead, Notices]:
        """The rows of a table that has the `inputs`, and may have fixed columns too."""
        known, (keys, series) = self.columns.known, self.columns.keys(table)
        new = int((self.history.find(keys) < 0)[series].sum())
        notices = Notices([Notice("new_series", _NEW_SERIES, count=new)])
        if known.columns:
            found = encode_with_notices(known, with_columns(table, known.names).columns)[1]
            given = (it for it in found if it.column in table.column_names)
            notices = Notices(given) + notices
            refuse_unseen(known, notices, self.summary["settings"].get("unseen", "missing"))
        ahead = Ahead(keys, series, self.periods(table), encode(known, table))
        if self.features.nearby[1] and self.horizon > 1:
            cells = series * (self.horizon + 2) + ahead.periods - self.history.origin
            alone = ~(np.isin(cells - 1, cells) | np.isin(cells + 1, cells))
            notices += Notices([Notice("no_neighbours", _ALONE, count=int(alone.sum()))])
        return ahead, notices

    def matrix(self, ahead: Ahead) -> Array:
        """The model's matrix (n, fields)."""
        encoder, length = self.model.encoder, max(self.history.targets.shape[1], 16 * self.horizon)
        X = np.empty((len(ahead), len(encoder.fields)))
        for rows in ahead.batches(max(_BATCH_CELLS // length, 1)):
            features = self.features.table(self.queries(ahead[rows]))
            X[rows] = encoder.encode(features)[0]
            for name in {BASE, SCALE} & set(encoder.names):  # However unusual, these two stay.
                X[rows, encoder.positions([name])[0]] = features[name]
        return X

    def queries(self, ahead: Ahead) -> Queries:
        """The rows as the features are asked about them."""
        panel, known, series = self.history.of_keys(ahead.keys), ahead.known.copy(), ahead.series
        for k in self.columns.fixed_fields:
            known[:, k] = np.where(np.isnan(known[:, k]), panel.latest(k)[series], known[:, k])
        origins, length = np.full(len(series), panel.origin), panel.columns.shape[2]
        later = panel.until(panel.origin + self.horizon, 1, length + self.horizon)
        later.columns[: known.shape[1], series, length + ahead.periods - panel.origin - 1] = known.T
        nearby = nearby_in_panel(later, series, origins, ahead.periods, self.features, self.horizon)
        return Queries(
            self.columns, panel, self.peers, series, origins, ahead.periods, known, nearby
        )

    @cached_property
    def peers(self) -> Panel:
        """The mean series of the groups in the history."""
        return self.features.peers(self.columns, self.history)

    # The members of `Fitted`.

    @property
    def readable_columns(self) -> list[str]:
        return [*self.inputs.names, *self.columns.fixed]

    @property
    def models(self) -> tuple[Model, ...]:
        return (self.model,)

    @property
    def task(self) -> Task:
        return self.model.task

    @property
    def summary(self) -> dict[str, Any]:
        return self.model.summary

    @property
    def inputs(self) -> Encoder:
        return self.columns.inputs

    @property
    def training_columns(self) -> tuple[Column, ...]:
        return self.columns.training_columns

    def encode(self, inputs: Sequence[pa.ChunkedArray]) -> tuple[Array, Notices]:
        ahead, notices = self.read(pa.table(list(inputs), self.inputs.names))
        return self.matrix(ahead), notices

    def example(self) -> Array:
        known = np.full((1, len(self.columns.known.fields)), np.nan, np.float32)
        first = np.array([self.history.origin + 1])
        return self.matrix(Ahead(self.history.keys[:1], np.zeros(1, np.intp), first, known))

    def with_summary(self, summary: dict[str, Any]) -> "Forecaster":
        changed = replace(self, model=self.model.with_summary(summary))
        if "peers" in vars(self):
            vars(changed)["peers"] = self.peers
        return changed


def as_forecaster(fitted: Fitted) -> Forecaster:
    """What was loaded, if it is a forecaster."""
    if not isinstance(fitted, Forecaster):
        raise InputError(
            f"this needs a forecaster, but {fitted.task.description}: fit one with --task forecast"
        )
    return fitted


def _typed(key: pa.Array, kind: str) -> pa.Array:
    """A series column in its type of training, unless a later key does not fit that."""
    try:
        return key.cast(pa.type_for_alias(kind))
    except pa.ArrowInvalid:
        return key
