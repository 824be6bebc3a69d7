"""A forecaster's fit: read the panel, fit quantiles to its examples, and fit their dependence."""

import secrets
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.calibration.levels import level_steps
from itl_dist.data.rows import Roles
from itl_dist.forecasting.columns import SeriesSettings, TableColumns
from itl_dist.forecasting.copula import Copula
from itl_dist.forecasting.fitting.columns import learn_columns
from itl_dist.forecasting.fitting.dependence import fit_copula, independent
from itl_dist.forecasting.fitting.examples import PERIOD, TARGET, WEIGHT, Examples, choose_examples
from itl_dist.forecasting.fitting.seasons import are_whole, choose_lags
from itl_dist.forecasting.fitting.widening import fit_widening
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.lags import Lags
from itl_dist.forecasting.panel import Panel
from itl_dist.forecasting.reading import PanelReader
from itl_dist.forecasting.steps import SeriesUnits, Widening
from itl_dist.model.distribution import Distributions
from itl_dist.model.steps.base import adjust
from itl_dist.model.target_scale import TargetScale
from itl_dist.model.tasks.quantile import QuantileTask
from itl_dist.training.finish import Solved
from itl_dist.training.fit import solve
from itl_dist.training.job import Job
from itl_dist.training.sampling.spoiled_periods import survey_sound_values
from itl_dist.training.sampling.wild_values import target_limits

FEWEST_EXAMPLES = 100_000
"""A smaller panel gives each target several origins."""
MOST_EXAMPLES = {"fast": 300_000, "normal": 1_000_000, "thorough": 10_000_000}
"""By effort."""
_SERIES_A_GROUP = 5
"""A series column is a feature if so many series share each of its values, on average."""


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

    def notice(self, notice: Notice) -> None:
        if notice.column is None:
            self.listener.notice(notice)


def fit_forecaster(job: Job, series_settings: SeriesSettings) -> Forecaster:
    """Fit to the long table of a job, whose task is that of quantiles."""
    seed = secrets.randbits(32) if job.settings.random_state is None else job.settings.random_state
    (reader, panel, dropped), horizon = read_panel(job, series_settings), series_settings.horizon
    examples = examples_of(job, reader.columns, panel, horizon, seed)
    lags, limits, task = examples.lags, reader.limits, cast(QuantileTask, job.task)
    features = tuple(name for name in examples.columns if name not in (TARGET, WEIGHT, PERIOD))
    job_of_examples = replace(
        job,
        source=examples,
        roles=Roles(features, TARGET, WEIGHT, (PERIOD,)),
        task=_task_of_examples(task, lags),
        settings=replace(job.settings, time_column=PERIOD, trend_steps=1, random_state=seed),
        monitor=_Relay(job.monitor),
        checks_periods=False,
        shares_targets=True,
    )
    with threadpool_limits(1, "blas"):
        solved = solve(job_of_examples)
        factors, copula = _errors(solved, examples, horizon)
        model = solved.calibrated(skipped="mean")  # Scaled targets have no total to meet.
        model = solved.scored(model.with_steps(Widening.of(model.encoder, factors)))
    y = panel.targets[~np.isnan(panel.targets)]
    scale = TargetScale.identity(float(are_whole(y))).bounded(y, task.bounds)
    if lags.scaling != "none":
        model = model.with_steps(SeriesUnits.of(model.encoder, model.task.scale, scale))
    with threadpool_limits(1, "blas"):
        model = solved.with_background(model)
    summary = {"target": job.roles.target, "weight": None, "rows": len(y), "dropped_rows": dropped}
    model = model.with_summary(model.summary | summary | {"examples": examples.rows})
    columns = examples.table_columns
    forecaster = Forecaster(
        model, columns, lags, horizon, panel, copula, panel.origin, limits, scale
    )
    return forecaster.with_history(panel)


def read_panel(job: Job, series_settings: SeriesSettings) -> tuple[PanelReader, Panel, int]:
    """The reader that suits a job's rows, their panel, and the number that have no target."""
    if job.roles.weight is not None or job.settings.group_column is not None:
        raise InputError(
            "a forecaster takes no weight and no group_column: each series counts alike"
        )
    job.monitor.stage("Reading the series")
    job, found = survey_sound_values(job, 0)
    columns, (_, limits) = learn_columns(job, series_settings, found), target_limits(job, found)
    reader = PanelReader(columns, job.roles, job.task, limits)
    return reader, reader.read(job.source, job.executor, job.monitor), found.dropped


def examples_of(job: Job, columns: TableColumns, panel: Panel, horizon: int, seed: int) -> Examples:
    """As many examples as the job's effort allows."""
    if (periods := panel.targets.shape[1]) <= horizon:
        raise InputError(
            f"the data spans {periods:,} periods of {columns.clock.frequency}, and a horizon of "
            f"{horizon:,} needs more than that to learn from"
        )
    most = MOST_EXAMPLES[job.settings.effort]
    chosen = choose_examples(panel, horizon, FEWEST_EXAMPLES, most, seed)
    # A value that names a single series, or a few, would teach levels that have since changed.
    most_values = len(panel.keys) / _SERIES_A_GROUP
    groups = [
        column.name for column in columns.series if column.fields[0].categories <= most_values
    ]
    columns, lags = replace(columns, groups=tuple(groups)), choose_lags(panel, columns.clock)
    examples = Examples(columns, lags, panel, *chosen)
    job.monitor.inform(
        f"{len(panel.keys):,} series over {periods:,} periods of {columns.clock.frequency}, "
        f"as {examples.rows:,} examples"
    )
    return examples


def _task_of_examples(task: QuantileTask, lags: Lags) -> QuantileTask:
    """Targets follow their trailing means in a line, so they are not bent. Scaling moves bounds."""
    bounds = task.bounds if lags.scaling == "none" else None
    return replace(task, target_transform="linear", bounds=bounds)


def _errors(solved: Solved, examples: Examples, horizon: int) -> tuple[Array, Copula]:
    """How the held-out errors grow with the step, and how they go together."""
    if (held := solved.held_out) is None:
        return np.ones(horizon), independent(horizon)
    rows = solved.sample.numbers[solved.sample.folds == 0][: len(held)]
    series, origins, task = examples.series[rows], examples.origins[rows], solved.kernel.task
    steps, curves, factors = examples.periods[rows] - origins, held.curves, np.ones(horizon)
    if solved.job.settings.calibration:
        curves = adjust(curves, level_steps(task, curves, held.rows))
        factors = fit_widening(task, curves, held.rows, steps, horizon)
    keys = examples.table_columns.key_columns(examples.panel.keys).values()
    codes = [key.fill_null("").dictionary_encode().indices.to_numpy()[series] for key in keys]
    forecasts = Distributions(curves.stretched(factors[steps - 1]), task.scale)
    groups = [*(codes if len(codes) > 1 else []), series]
    return factors, fit_copula(forecasts, held.rows.y, origins, steps, groups, horizon)
