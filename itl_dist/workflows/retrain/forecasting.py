"""The stages that differ for a forecaster.

Rows cannot be held out at random, since each is part of its neighbours' features. So the gate
judges a trial fit that stops one horizon before the end, on that horizon.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.estimators.forecaster import FORECAST
from itl_dist.inference.forecasting.panels import PanelReader, forecast_of, updated, with_forecast
from itl_dist.inference.forecasting.scores import Forecasts
from itl_dist.model.fitted import Model
from itl_dist.model.forecasting.panel import Panel
from itl_dist.storage.registry.layout import Index, Verdict, Version
from itl_dist.training.job import Job
from itl_dist.workflows.forecasts import forecast_known_rows, up_to
from itl_dist.workflows.report import write_forecast_page
from itl_dist.workflows.retrain.compare import Mean
from itl_dist.workflows.retrain.stages import UPDATED, Checked, Quiet, Run
from itl_dist.workflows.train import plan, train


@dataclass(frozen=True)
class ForecastRun(Run):
    """A run of a forecaster, which is always fitted from nothing."""

    _trials: list[tuple[Model, Forecasts, Panel]] = field(default_factory=list)
    """The trial fit with its forecasts and their panel, kept for the report."""

    def start_from(self, checked: Checked) -> Model | None:
        return None

    def fit(self, checked: Checked, previous: Model | None) -> Model:
        return train(self.config, checked.split.all_rows(), f"{self.registry.location}/checkpoints")

    def keep_up(self, checked: Checked, held: Version, index: Index) -> Index:
        """Promote a copy of the current version whose origin is at the newest sound rows."""
        current, job = checked.current, checked.split.all_rows()
        if current is None or checked.mismatches or checked.screening.outcome.faults:
            return index
        model = updated(current.model, job.source, job.roles, job.executor, Quiet(self.monitor))
        if forecast_of(model).history.origin <= forecast_of(current.model).history.origin:
            return index
        own = {
            "created": datetime.now(UTC),
            "start": UPDATED,
            "config": current.version.config,
            "rows": current.version.rows,
            "scores": current.version.scores,
            "verdict": Verdict(),
        }
        number, index = self.publish(checked, model, held.model_copy(update=own))
        self.monitor.inform(
            f"Version {number} is version {current.number} with its origin moved to "
            f"{model.summary['origin']}"
        )
        return index

    def _scores(self, checked: Checked, model: Model, rival: Model | None) -> dict[str, Any]:
        forecast, job = (
            forecast_of(model),
            replace(checked.split.all_rows(), monitor=Quiet(self.monitor)),
        )
        origin = forecast.history.origin - forecast.horizon
        self.monitor.stage(f"Forecasting the last {forecast.horizon} periods by a trial fit")
        try:
            trial = train(self.config, up_to(job, forecast.layout.clock, origin))
        except InputError as error:  # Such as too short a history.
            self.monitor.notice(f"no trial fit could be made: {error}")
            return {"rows": 0}
        own, panel = forecast_known_rows(trial, job.source, job.roles, job.executor, job.monitor)
        self._trials[:] = [(trial, own, panel)]
        scores = _with_errors(own)
        if rival is not None and (rival := self._fair_rival(job, rival, trial)) is not None:
            theirs = forecast_known_rows(rival, job.source, job.roles, job.executor, job.monitor)[0]
            scores |= _contrast(own, theirs)
        return scores

    def _fair_rival(self, job: Job, current: Model, trial: Model) -> Model | None:
        """The current version, or a fit with its settings, that has seen what the trial has.

        There is none if it has seen more and has the same settings, since that fit is the trial.
        """
        theirs, own = forecast_of(current), forecast_of(trial)
        series = [{column.name for column in each.layout.series} for each in (theirs, own)]
        same_clock = theirs.layout.clock.frequency == own.layout.clock.frequency
        if theirs.horizon != own.horizon or series[0] != series[1] or not same_clock:
            raise InputError("it has another horizon, frequency or series columns")
        clock = theirs.layout.clock
        last = own.layout.clock.times(np.array([own.history.origin]))
        origin = int(clock.periods(pa.chunked_array([pa.array(last)]))[0])
        past = up_to(job, clock, origin)
        if theirs.fitted_until <= origin:
            panel = PanelReader.of(current, past.roles).read(job.source, job.executor, job.monitor)
            return with_forecast(current, theirs.with_history(panel))
        if current.summary["settings"] == trial.summary["settings"]:
            return None
        config = self.config.model_copy(
            update={"model": current.summary["settings"] | {"task": FORECAST}}
        )
        settled = plan(config, job.source, job.executor, job.monitor)
        return train(config, replace(past, task=settled.task, settings=settled.settings))

    def _write_report(
        self, checked: Checked, model: Model, page: str, version: Version, notes: list[str]
    ) -> None:
        write_forecast_page(
            *self._trials[0], page, [*notes, "The scores are those of the trial fit."]
        )


def _error(forecasts: Forecasts, values: Array) -> float:
    """The standard error of a mean, between periods or between series, whichever is larger."""
    groups = (
        np.unique(own, return_inverse=True)[1] for own in (forecasts.periods, forecasts.series)
    )
    sums = ((np.bincount(group, values), np.bincount(group)) for group in groups)
    return max(Mean.of(total / rows, rows).error for total, rows in sums)


def _with_errors(forecasts: Forecasts) -> dict[str, Any]:
    """The forecasts' scores in the form that the gate reads."""
    own, rows = forecasts.scores(), len(forecasts.y)
    saving = (forecasts.losses(forecasts.naive) - forecasts.losses(forecasts.answers)).mean(axis=1)
    worst = np.abs(np.subtract(own["coverage"], own["levels"])).argmax()
    return {
        "rows": rows,
        "effective_rows": rows,
        "candidate": own,
        "skill_error": _error(forecasts, saving) / (own["naive_loss"] or 1.0),
        "coverage_noise": _error(forecasts, forecasts.y <= forecasts.answers[:, worst]),
        "new": {"rows": 0},
    }


def _contrast(own: Forecasts, theirs: Forecasts) -> dict[str, Any]:
    if not np.array_equal(own.y, theirs.y):
        raise InputError("it reads other rows as the last horizon's")
    mine, other = (each.losses(each.answers).mean(axis=1) for each in (own, theirs))
    unit = float(other.mean()) or 1.0
    return {
        "current": theirs.scores(),
        "loss_change": float(mine.mean() - other.mean()) / unit,
        "loss_change_error": _error(own, mine - other) / unit,
    }
