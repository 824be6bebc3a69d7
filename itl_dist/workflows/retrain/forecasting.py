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
from itl_dist.forecasting.forecaster import Forecaster, as_forecaster
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.scores import scores_of
from itl_dist.forecasting.tables import forecast_known_rows, up_to
from itl_dist.forecasting.trials import NAIVE, Forecasts
from itl_dist.forecasting.updating import panel_of, updated
from itl_dist.model.fitted import Fitted, Model
from itl_dist.storage.registry.layout import Index, Verdict, Version
from itl_dist.training.job import Job
from itl_dist.workflows.report import write_forecast_page
from itl_dist.workflows.retrain.compare import Mean
from itl_dist.workflows.retrain.stages import UPDATED, Checked, Quiet, Run, no_trial_fit
from itl_dist.workflows.train import plan, train


@dataclass(frozen=True)
class ForecastRun(Run):
    """A run of a forecaster, which is always fitted from nothing."""

    _trials: list[tuple[Forecaster, Forecasts, Panel]] = field(default_factory=list)
    """The trial fit with its forecasts and their panel, kept for the report."""

    def start_from(self, checked: Checked) -> Model | None:
        return None

    def fit(self, checked: Checked, previous: Fitted | None) -> Fitted:
        return train(self.config, checked.split.all_rows(), f"{self.registry.location}/checkpoints")

    def keep_up(self, checked: Checked, held: Version, index: Index) -> Index:
        """Promote a copy of the current version whose origin is at the newest sound rows."""
        current, job = checked.current, checked.split.all_rows()
        if current is None or checked.mismatches or checked.screening.outcome.faults:
            return index
        before = as_forecaster(current.model)
        model = updated(before, job.source, job.roles, job.executor, Quiet(self.monitor))
        if model.history.origin <= before.history.origin:
            return index
        changes = {
            "created": datetime.now(UTC),
            "start": UPDATED,
            "config": current.version.config,
            "rows": current.version.rows,
            "scores": current.version.scores,
            "verdict": Verdict(),
        }
        number, index = self.publish(checked, model, held.model_copy(update=changes))
        self.monitor.inform(
            f"Version {number} is version {current.number} with its origin moved to "
            f"{model.summary['origin']}"
        )
        return index

    def _scores(
        self, checked: Checked, model: Fitted, current_model: Fitted | None
    ) -> dict[str, Any]:
        candidate = as_forecaster(model)
        job = replace(checked.split.all_rows(), monitor=Quiet(self.monitor))
        last = candidate.history.origin - candidate.horizon
        past = replace(job, roles=up_to(job.roles, candidate.columns.clock, last))
        self.monitor.stage(f"Forecasting the last {candidate.horizon} periods by a trial fit")
        try:
            trial = as_forecaster(train(self.config, past))
        except InputError as error:  # Such as too short a history.
            self.monitor.notice(no_trial_fit(error))
            return {"rows": 0}
        rows = job.source, job.roles, job.executor, job.monitor
        forecasts, panel = forecast_known_rows(trial, *rows)
        self._trials[:] = [(trial, forecasts, panel)]
        scores = _with_errors(forecasts)
        if current_model and (rival := self._fair_rival(job, as_forecaster(current_model), trial)):
            scores |= _contrast(forecasts, forecast_known_rows(rival, *rows)[0])
        return scores

    def _fair_rival(self, job: Job, current: Forecaster, trial: Forecaster) -> Forecaster | None:
        """The current version, or a fit with its settings, that has seen what the trial has.

        There is none if it has seen more and has the same settings, since that fit is the trial.
        """
        series = [{column.name for column in each.columns.series} for each in (current, trial)]
        clock, trial_clock = current.columns.clock, trial.columns.clock
        same_clock = clock.frequency == trial_clock.frequency
        if current.horizon != trial.horizon or series[0] != series[1] or not same_clock:
            raise InputError("it has another horizon, frequency or series columns")
        last = trial_clock.times(np.array([trial.history.origin]))
        origin = int(clock.periods(pa.chunked_array([pa.array(last)]))[0])
        past = up_to(job.roles, clock, origin)
        if current.fitted_until <= origin:
            panel = panel_of(current, job.source, past, job.executor, job.monitor, None)
            return current.with_history(panel)
        if current.summary["settings"] == trial.summary["settings"]:
            return None
        config = self.config.model_copy(
            update={"model": current.summary["settings"] | {"task": FORECAST}}
        )
        planned = plan(config, job.source, job.executor, job.monitor)
        job = replace(job, roles=past, task=planned.task, settings=planned.settings)
        return as_forecaster(train(config, job))

    def _write_report(
        self, checked: Checked, model: Fitted, page: str, version: Version, notes: list[str]
    ) -> None:
        write_forecast_page(
            *self._trials[0], page, [*notes, "The scores are those of the trial fit."]
        )


def _error(forecasts: Forecasts, values: Array) -> float:
    """The standard error of a mean, between periods or between series, whichever is larger."""
    groups = (
        np.unique(key, return_inverse=True)[1] for key in (forecasts.periods, forecasts.series)
    )
    sums = ((np.bincount(group, values), np.bincount(group)) for group in groups)
    return max(Mean.of(total / rows, rows).error for total, rows in sums)


def _with_errors(forecasts: Forecasts) -> dict[str, Any]:
    """The forecasts' scores in the form that the gate reads."""
    scores, rows = scores_of(forecasts), len(forecasts.y)
    saving = (forecasts.losses(NAIVE) - forecasts.losses()).mean(axis=1)
    worst = np.abs(np.subtract(scores["coverage"], scores["levels"])).argmax()
    return {
        "rows": rows,
        "effective_rows": rows,
        "candidate": scores,
        "skill_error": _error(forecasts, saving) / (scores["naive_loss"] or 1.0),
        "coverage_noise": _error(forecasts, forecasts.y <= forecasts.quantiles()[:, worst]),
        "new": {"rows": 0},
    }


def _contrast(candidate: Forecasts, current: Forecasts) -> dict[str, Any]:
    if not np.array_equal(candidate.y, current.y):
        raise InputError("it reads other rows as the last horizon's")
    new, old = (each.losses().mean(axis=1) for each in (candidate, current))
    unit = float(old.mean()) or 1.0
    return {
        "current": scores_of(current),
        "loss_change": float(new.mean() - old.mean()) / unit,
        "loss_change_error": _error(candidate, new - old) / unit,
    }
