"""Rolling-origin scores: fit on the rows before a time, score those after it, and move on."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.hashing import uniform
from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, require, times_of
from itl_dist.data.rows import Roles
from itl_dist.estimators.forecaster import FORECAST, InfiniteForecaster, series_settings
from itl_dist.forecasting.columns import SeriesSettings
from itl_dist.forecasting.fitting.table import read_panel
from itl_dist.forecasting.scores import pooled
from itl_dist.forecasting.tables import up_to
from itl_dist.model.tasks import Task
from itl_dist.training.job import Job
from itl_dist.workflows.config.file import Config
from itl_dist.workflows.score import evaluate
from itl_dist.workflows.train import train

_SAMPLED_TIMES = 200_000


@dataclass(frozen=True)
class Period:
    """Keeps the rows whose time is at least ``start`` and before ``stop``."""

    column: str
    start: float
    stop: float

    def __call__(self, table: pa.Table) -> Array:
        times = times_of(table, self.column)
        return np.asarray((self.start <= times) & (times < self.stop))


@dataclass(frozen=True)
class SampledTimes:
    """A sorted sample of the usable rows' times, and the very last of them."""

    times: Array
    newest: float
    dated: bool
    untimed: int

    @classmethod
    def of(cls, job: Job, column: str) -> "SampledTimes":
        """Read the time column."""
        roles = replace(job.roles, inputs=())
        require(job.source.columns, roles.columns)
        if job.source.rows == 0:
            raise InputError("the data has no rows")
        look = functools.partial(_look, roles, job.task, column, _SAMPLED_TIMES / job.source.rows)
        parts = list(job.executor.scan(job.source, roles.columns, look))
        times = np.sort(np.concatenate([part.times for part in parts]))
        if len(times) == 0:
            raise InputError(f"no row has both a target and a time in {column!r}")
        newest = max(part.newest for part in parts)
        return cls(times, newest, parts[0].dated, sum(part.untimed for part in parts))

    def origins(self, folds: int, horizon: float | None) -> Array:
        """Where each test period starts. The last runs to the end of the data."""
        times = self.times
        if horizon is None:
            starts = times[(len(times) * (1 + np.arange(folds) / folds) / 2).astype(int)]
            if len(np.unique([times[0], *starts])) <= folds:
                raise InputError(f"the rows have too few distinct times for {folds} folds")
            return np.asarray(starts)
        # Periods of whole days start at midnight, and the newest row is inside the last.
        whole = horizon == round(horizon)
        rounding = 4 * np.spacing(np.abs(times).max())
        end = math.floor(self.newest) + 1 if whole else self.newest + rounding
        starts = end - horizon * np.arange(folds, 0, -1)
        if starts[0] <= times[0]:
            raise InputError(
                f"{folds} folds with a horizon of {horizon:g} leave no rows to fit: the times "
                f"span only {np.ptp(times):g}{' days' if self.dated else ''}"
            )
        return np.asarray(starts)

    def holds(self, period: Period) -> bool:
        """Whether some rows lie in a period."""
        return bool(((period.start <= self.times) & (self.times < period.stop)).any())

    def shown(self, time: float) -> str:
        """A time as the user would write it. Timestamps with a zone are in UTC."""
        if not self.dated:
            return f"{time:.12g}"
        return str(np.datetime64(round(time * 86_400), "s")).removesuffix("T00:00:00")


def backtest(
    config: Config,
    job: Job,
    folds: int,
    horizon: float | None = None,
    window: float | None = None,
    by: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """The scores of each fold, with its ``origin`` and ``training_rows``.

    A fold is fitted from scratch on the ``window`` before its origin, and scored on the
    ``horizon`` after it. Both are in days, or in the units of a numeric time column. By default,
    fits see all earlier rows, and the folds share the newer half of the rows evenly.
    """
    if job.settings.time_column is None:
        raise InputError("model.time_column: name the column that orders the rows (--time)")
    for name, value in {"folds": folds, "horizon": horizon, "window": window}.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be a positive number, not {value:g}")
    if isinstance(estimator := config.estimator(), InfiniteForecaster):
        return _backtest_forecaster(config, job, series_settings(estimator), folds, window, by)
    column, monitor = str(job.settings.time_column), job.monitor
    times = SampledTimes.of(job, column)
    if times.untimed:
        template = "{count:,} rows have no time and were left out"
        monitor.notice(Notice("no_time", template, column, times.untimed))
    results = []
    periods = itertools.pairwise([*times.origins(folds, horizon), math.inf])
    for fold, (origin, stop) in enumerate(periods, 1):
        past = Period(column, origin - (window or math.inf), origin)
        future, shown = Period(column, origin, stop), times.shown(origin)
        if not (times.holds(past) and times.holds(future)):
            template = "fold {fold}, from {origin}, has no rows to fit or none to score"
            monitor.notice(Notice.of("empty_fold", template, fold=fold, origin=shown))
            continue
        monitor.inform(f"Fold {fold} of {folds}, from {shown}")
        model = train(config, replace(job, roles=replace(job.roles, keep=past)))
        scores = evaluate(model, job.source, job.executor, monitor, replace(job.roles, keep=future))
        results.append({"origin": shown, "training_rows": model.summary["rows"], **scores})
    if not results:
        raise InputError("no fold has rows both to fit and to score: widen the window")
    return results


def _backtest_forecaster(
    config: Config,
    job: Job,
    series: SeriesSettings,
    folds: int,
    window: float | None,
    by: Sequence[str],
) -> list[dict[str, Any]]:
    """The folds are the last whole horizons, and each one's origin is its last training period."""
    columns, panel, _ = read_panel(job, series)
    clock, horizon, results = columns.clock, series.horizon, []
    if (periods := panel.targets.shape[1]) <= (folds + 1) * horizon:
        raise InputError(
            f"{folds} folds with a horizon of {horizon:,} leave too little to fit: the data spans "
            f"only {periods:,} periods of {clock.frequency}"
        )
    for fold, origin in enumerate(range(panel.origin - folds * horizon, panel.origin, horizon), 1):
        job.monitor.inform(f"Fold {fold} of {folds}, after {clock.name(origin)}")
        model = train(config, replace(job, roles=up_to(job.roles, clock, origin, window)))
        roles = up_to(job.roles, clock, origin + horizon)
        scores = evaluate(model, job.source, job.executor, job.monitor, roles, by)
        results.append(
            {"origin": clock.name(origin), "training_rows": model.summary["rows"], **scores}
        )
    return results


def overall(results: list[dict[str, Any]]) -> dict[str, Any]:
    """The losses of the folds, each counted by its rows, and the skill that follows."""
    if results[0]["task"] == FORECAST:
        return pooled(results)
    rows = [result["rows"] for result in results]
    loss, constant = (
        float(np.average([result[name] for result in results], weights=rows))
        for name in ("loss", "constant_loss")
    )
    skill = (constant - loss) / abs(constant) if constant else 0.0
    return {"rows": sum(rows), "loss": loss, "constant_loss": constant, "skill": skill}


def _look(
    roles: Roles, task: Task, column: str, share: float, table: pa.Table, start: int
) -> SampledTimes:
    used = np.flatnonzero(roles.weights(table, task)[0] > 0)
    times = times_of(table, column)[used]
    known = ~np.isnan(times)
    drawn, newest = uniform(start + used, 0) < share, times[known].max(initial=-np.inf)
    dated = kind_of(column, table[column].type) != "number"
    return SampledTimes(times[known & drawn], newest, dated, int((~known).sum()))
