"""A forecaster's fit: read the panel, fit quantiles to its examples, and fit their dependence."""

import numpy as np
from threadpoolctl import threadpool_limits

from itl_dist._util.records import Array
from itl_dist.calibration.levels import level_steps
from itl_dist.forecasting.columns import SeriesSettings
from itl_dist.forecasting.copula import Copula
from itl_dist.forecasting.fitting.dependence import fit_copula, independent
from itl_dist.forecasting.fitting.examples import Examples
from itl_dist.forecasting.fitting.features import examples_of
from itl_dist.forecasting.fitting.job import job_of_examples, signs_of
from itl_dist.forecasting.fitting.means import with_right_means
from itl_dist.forecasting.fitting.regression import without_folds
from itl_dist.forecasting.fitting.table import read_panel
from itl_dist.forecasting.fitting.widening import fit_widening
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.forecasting.steps import Shrinkage, Widening, in_series_units
from itl_dist.model.distribution import Distributions
from itl_dist.model.steps.base import adjust
from itl_dist.training.finish import Solved
from itl_dist.training.fit import solve
from itl_dist.training.job import Job

_PRIOR_TARGETS = 300
"""With so many independent targets, the fit has half the weight."""


def fit_forecaster(job: Job, series_settings: SeriesSettings) -> Forecaster:
    """Fit to the long table of a job, whose task is that of quantiles."""
    seed = job.seed()
    (columns, panel, counts), horizon = read_panel(job, series_settings), series_settings.horizon
    signs = signs_of(job, columns)
    with threadpool_limits(1, "blas"):
        examples, scale = examples_of(job, series_settings, columns, panel, signs, seed)
        solved = solve(job_of_examples(job, examples, signs, seed))
        factors, copula = _errors(solved, examples, horizon)
        model = solved.calibrated(skipped="mean")  # Scaled targets have no total to meet.
        steps = Widening.of(model.encoder, factors), *_shrinkage(solved, examples, copula)
        model = solved.scored(model.with_steps(*steps))
        del solved  # Its sample makes room for the history.
        roots = examples.features.scaling == "counts"
        model = in_series_units(model, scale, roots)
        if roots and job.settings.calibration:
            model = with_right_means(model, examples)
    summary = {"target": job.roles.target, "weight": job.roles.weight, "examples": examples.rows}
    model = model.with_summary(model.summary | summary | counts)
    features, panel = without_folds(examples.features), examples.panel
    parts = examples.table_columns, features, horizon, panel, copula, panel.origin, scale
    return Forecaster(model, *parts).with_history(panel)


def _shrinkage(solved: Solved, examples: Examples, copula: Copula) -> list[Shrinkage]:
    """On few independent targets, the local forecast with its usual errors is the safer one.

    It lacks the effects of constrained columns, which must not fade.
    """
    kernel, rows = solved.kernel, solved.sample.rows
    if examples.features.scaling not in ("levels", "counts") or kernel.task.constrained:
        return []
    targets = examples.targets / max(copula.persistence, 1)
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
