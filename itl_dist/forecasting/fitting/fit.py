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
from itl_dist.forecasting.features.base import BASE, SCALE
from itl_dist.forecasting.features.inputs import field_names
from itl_dist.forecasting.fitting.dependence import fit_copula, independent
from itl_dist.forecasting.fitting.examples import PERIOD, TARGET, WEIGHT, Examples
from itl_dist.forecasting.fitting.features import examples_of
from itl_dist.forecasting.fitting.means import with_right_means
from itl_dist.forecasting.fitting.regression import without_folds
from itl_dist.forecasting.fitting.table import read_panel
from itl_dist.forecasting.fitting.widening import fit_widening
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.steps import Shrinkage, Widening, in_series_units
from itl_dist.model.distribution import Distributions
from itl_dist.model.steps.base import adjust
from itl_dist.model.tasks.columns import Sign, Signs, signs_by_field, signs_by_name
from itl_dist.model.tasks.quantile import QuantileTask, Transform
from itl_dist.training.finish import Solved
from itl_dist.training.fit import solve
from itl_dist.training.job import Job

_LARGE_PANEL = 2**25
_PRIOR_TARGETS = 300
_NETWORK_TARGETS = 20_000
"""A network would learn fewer distinct targets than this by heart, and take most of the time."""


@dataclass(frozen=True)
class _Relay(Monitor):
    """Passes everything on but notices about features and settings that are not the user's."""

    listener: Monitor

    def stage(self, name: str) -> None:
        self.listener.stage(name)

    def step(self, objective: float) -> None:
        self.listener.step(objective)

    def inform(self, text: str) -> None:
        self.listener.inform(text)

    def notice(self, notice: Notice) -> None:
        if notice.column is None and notice.details.get("name") not in (
            "trend_steps",
            "network_share",
        ):
            self.listener.notice(notice)


def fit_forecaster(job: Job, series_settings: SeriesSettings) -> Forecaster:
    """Fit to the long table of a job, whose task is that of quantiles."""
    seed = secrets.randbits(32) if job.settings.random_state is None else job.settings.random_state
    (columns, panel, counts), horizon = read_panel(job, series_settings), series_settings.horizon
    signs = _signs(job, columns)
    with threadpool_limits(1, "blas"):
        examples, scale = examples_of(job, series_settings, columns, panel, signs, seed)
        solved = solve(_job_of_examples(job, examples, signs, seed))
        factors, copula = _errors(solved, examples, horizon)
        model = solved.calibrated(skipped="mean")  # Scaled targets have no total to meet.
        model = model.with_steps(
            Widening.of(model.encoder, factors), *_shrinkage(solved, examples, copula)
        )
        model = solved.scored(model)
    del solved  # Its sample makes room for the history.
    model = in_series_units(model, scale, roots := examples.features.scaling == "counts")
    if roots and job.settings.calibration:
        with threadpool_limits(1, "blas"):
            model = with_right_means(model, examples)
    summary = {"target": job.roles.target, "weight": job.roles.weight, "examples": examples.rows}
    model = model.with_summary(model.summary | summary | counts)
    features, panel = without_folds(examples.features), examples.panel
    parts = examples.table_columns, features, horizon, panel, copula, panel.origin, scale
    return Forecaster(model, *parts).with_history(panel)


def _signs(job: Job, columns: TableColumns) -> dict[int, int]:
    """By the position of its field, the sign of each known column that is constrained."""
    named = signs_by_name(job.task.monotonic_cst, job.roles.inputs)
    if others := [name for name in named if name not in columns.known.names]:
        raise InputError(f"monotonic_cst: column {others[0]!r} is not one that is known in advance")
    return signs_by_field(cast(Signs, named), columns.known)


def _job_of_examples(job: Job, examples: Examples, signs: dict[int, int], seed: int) -> Job:
    """Errors have long tails, which trees would chase unless they are bent. Bounds come later."""
    features = tuple(
        name for name in examples.columns if name not in (TARGET, WEIGHT, PERIOD, BASE, SCALE)
    )
    names = field_names(examples.table_columns)
    ordered: Signs = {
        names[k] + end: cast(Sign, sign) for k, sign in signs.items() for end in ("", ", change")
    }
    transform: Transform = (
        "linear" if examples.features.scaling in ("none", "small counts") else "asinh"
    )
    task = replace(cast(QuantileTask, job.task), target_transform=transform, bounds=None)
    settings = replace(job.settings, time_column=PERIOD, trend_steps=1, random_state=seed)
    if (
        settings.network_share is None
        and examples.rows < _NETWORK_TARGETS * examples.selection.repeats
    ):
        settings = replace(settings, network_share=0)
    return replace(
        job,
        source=examples,
        roles=Roles(features, TARGET, WEIGHT, (PERIOD,)),
        task=replace(task, monotonic_cst=ordered or None),
        settings=settings,
        monitor=_Relay(job.monitor),
        checks_periods=False,
        # The driver of a large panel needs room for the series that it sends.
        sample_cells=job.sample_cells // (2 if examples.panel.targets.size > _LARGE_PANEL else 1),
        checks_weights=job.roles.weight is not None,
        shares_targets=True,
    )


def _shrinkage(solved: Solved, examples: Examples, copula: Copula) -> list[Shrinkage]:
    """On few independent targets, the local forecast with its usual errors is safer than any fit."""
    if examples.features.scaling not in ("levels", "counts"):
        return []
    kernel, rows = solved.kernel, solved.sample.rows
    targets = examples.rows / examples.selection.repeats / max(copula.persistence, 1)
    share = _PRIOR_TARGETS / (_PRIOR_TARGETS + targets)
    grid = kernel.anchors.grid
    return [Shrinkage(share, grid, kernel.task.constant(grid, rows.y, rows.weight))]


def _errors(solved: Solved, examples: Examples, horizon: int) -> tuple[Array, Copula]:
    """How the held-out errors grow with the step, and how they go together."""
    if (held := solved.held_out) is None:
        return np.ones(horizon), independent(horizon)
    rows = solved.sample.numbers[solved.sample.folds == 0][: len(held)]
    (series, origins, periods), task = examples.locate(rows), solved.kernel.task
    steps, curves, factors = periods - origins, held.curves, np.ones(horizon)
    if solved.job.settings.calibration:
        curves = adjust(curves, level_steps(task, curves, held.rows))
    if solved.job.settings.calibration and not task.constrained:  # Widening would break the order.
        factors = fit_widening(task, curves, held.rows, steps, horizon)
    keys = examples.table_columns.key_columns(examples.panel.keys).values()
    codes = [key.fill_null("").dictionary_encode().indices.to_numpy()[series] for key in keys]
    forecasts = Distributions(curves.stretched(factors[steps - 1]), task.scale)
    groups = [*(codes if len(codes) > 1 else []), series]
    return factors, fit_copula(forecasts, held.rows.y, origins, steps, groups, horizon)
