"""A forecaster's fit: read the panel, fit quantiles to its examples, and fit their dependence."""

import secrets
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.rows import Roles
from itl_dist.inference.distribution import distributions
from itl_dist.inference.forecasting.panels import PanelReader, with_forecast
from itl_dist.model.curves import adjust
from itl_dist.model.fitted import Model
from itl_dist.model.forecasting.copula import Copula
from itl_dist.model.forecasting.lags import Lags
from itl_dist.model.forecasting.layout import Layout
from itl_dist.model.forecasting.panel import Panel
from itl_dist.model.forecasting.state import Forecast
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.model.tasks.target_scale import TargetScale
from itl_dist.training import defaults
from itl_dist.training.effort import EFFORTS
from itl_dist.training.fit import Fitted, fit_with_validation
from itl_dist.training.forecasting.columns import SeriesRequest, learn_layout
from itl_dist.training.forecasting.dependence import fit_copula, independent
from itl_dist.training.forecasting.examples import PERIOD, TARGET, WEIGHT, Examples, choose_examples
from itl_dist.training.forecasting.seasons import are_whole, choose_lags
from itl_dist.training.forecasting.widening import fit_stretches
from itl_dist.training.job import Job
from itl_dist.training.sampling.survey import survey
from itl_dist.training.sampling.wild_values import target_limits


@dataclass(frozen=True)
class _Relay(Monitor):
    """Passes everything on but notices about the features, which are not the user's columns."""

    listener: Monitor

    def stage(self, name: str) -> None:
        self.listener.stage(name)

    def step(self, objective: float) -> None:
        self.listener.step(objective)

    def inform(self, text: str) -> None:
        self.listener.inform(text)

    def notice(self, text: str) -> None:
        if not text.startswith(("column ", "the target ")):
            self.listener.notice(text)


def fit_forecaster(job: Job, request: SeriesRequest) -> Model:
    """Fit to the long table of a job, whose task is that of quantiles."""
    seed = secrets.randbits(32) if job.settings.random_state is None else job.settings.random_state
    reader, panel, dropped = read_panel(job, request)
    examples = examples_of(job, reader.layout, panel, request.horizon, seed)
    lags, limits, task = examples.lags, reader.limits, cast(QuantileTask, job.task)
    features = tuple(name for name in examples.columns if name not in (TARGET, WEIGHT, PERIOD))
    fitted = fit_with_validation(
        replace(
            job,
            source=examples,
            roles=Roles(features, TARGET, WEIGHT, (PERIOD,)),
            task=_task_of_examples(task, lags),
            settings=replace(job.settings, time_column=PERIOD, trend_steps=1, random_state=seed),
            monitor=_Relay(job.monitor),
        )
    )
    with threadpool_limits(1, "blas"):
        stretches, copula = _errors(fitted, examples, request.horizon)
    y, model = panel.targets[~np.isnan(panel.targets)], fitted.model
    plain = TargetScale.identity(float(are_whole(y)))
    summary = {"target": job.roles.target, "weight": None, "rows": len(y), "dropped_rows": dropped}
    model = replace(
        model,
        task=replace(cast(QuantileTask, model.task), plain_scale=plain.bounded(y, task.bounds)),
        summary=model.summary | summary | {"examples": examples.rows},
    )
    forecast = Forecast(
        examples.layout, lags, request.horizon, panel, copula, panel.origin, limits, stretches
    )
    return with_forecast(model, forecast.with_history(panel))


def read_panel(job: Job, request: SeriesRequest) -> tuple[PanelReader, Panel, int]:
    """The reader that suits a job's rows, their panel, and the number that have no target."""
    if job.roles.weight is not None or job.settings.group_column is not None:
        raise InputError(
            "a forecaster takes no weight and no group_column: each series counts alike"
        )
    job.monitor.stage("Reading the series")
    found = survey(job, 0)
    layout, (_, limits) = learn_layout(job, request, found), target_limits(job, found)
    reader = PanelReader(layout, job.roles, job.task, limits)
    return reader, reader.read(job.source, job.executor, job.monitor), found.dropped


def examples_of(job: Job, layout: Layout, panel: Panel, horizon: int, seed: int) -> Examples:
    """As many examples as the job's effort allows."""
    if (periods := panel.targets.shape[1]) <= horizon:
        raise InputError(
            f"the data spans {periods:,} periods of {layout.clock.frequency}, and a horizon of "
            f"{horizon:,} needs more than that to learn from"
        )
    most = EFFORTS[job.settings.effort].forecast_examples
    chosen = choose_examples(panel, horizon, defaults.FEWEST_EXAMPLES, most, seed)
    # A value that names a single series, or a few, would teach levels that have since changed.
    most_values = len(panel.keys) / defaults.SERIES_A_GROUP
    groups = [column.name for column in layout.series if column.fields[0].categories <= most_values]
    layout, lags = replace(layout, groups=tuple(groups)), choose_lags(panel, layout.clock)
    examples = Examples(layout, lags, panel, *chosen)
    job.monitor.inform(
        f"{len(panel.keys):,} series over {periods:,} periods of {layout.clock.frequency}, "
        f"as {examples.rows:,} examples"
    )
    return examples


def _task_of_examples(task: QuantileTask, lags: Lags) -> QuantileTask:
    """Targets follow their trailing means in a line, so they are not bent. Scaling moves bounds."""
    bounds = task.bounds if lags.scaling == "none" else None
    return replace(task, target_transform="linear", bounds=bounds)


def _errors(fitted: Fitted, examples: Examples, horizon: int) -> tuple[Array, Copula]:
    """How the held-out errors grow with the step, and how they go together."""
    if (held := fitted.held_out) is None:
        return np.ones(horizon), independent(horizon)
    rows = fitted.held_out_numbers
    series, origins = examples.series[rows], examples.origins[rows]
    steps, curves = examples.periods[rows] - origins, adjust(held.curves, held.calibration)
    stretches = np.ones(horizon)
    if held.calibration:
        stretches = fit_stretches(fitted.model.task, curves, held.rows, steps, horizon)
    columns = examples.layout.key_columns(examples.panel.keys).values()
    codes = [own.fill_null("").dictionary_encode().indices.to_numpy()[series] for own in columns]
    forecasts = distributions(fitted.model, curves.stretched(stretches[steps - 1]))
    groups = [*(codes if len(codes) > 1 else []), series]
    return stretches, fit_copula(forecasts, held.rows.y, origins, steps, groups, horizon)
