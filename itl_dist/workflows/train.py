"""Fit the estimator of a config on a source of rows."""

import secrets
from collections.abc import Callable
from dataclasses import replace

from dask.tokenize import tokenize

from itl_dist import __version__
from itl_dist._util.errors import InputError
from itl_dist._util.notices import dropped_rows
from itl_dist._util.progress import Monitor
from itl_dist.data.columns import require
from itl_dist.data.rows import Source
from itl_dist.data.sources.filters.narrowing import filtered_by
from itl_dist.data.sources.view import View
from itl_dist.estimators.forecaster import InfiniteForecaster, series_settings
from itl_dist.estimators.inputs import roles_for
from itl_dist.estimators.storable import arguments_of, job_for
from itl_dist.executors.base import Executor
from itl_dist.forecasting.fitting.fit import fit_forecaster
from itl_dist.inference.schema import with_schema
from itl_dist.model.fitted import Fitted
from itl_dist.storage.checkpoints import Checkpoints
from itl_dist.training.fit import fit
from itl_dist.training.job import Job
from itl_dist.training.warm import refit
from itl_dist.workflows.config.file import Config


def checkpoints_beside(model: str) -> str:
    """Where a fit that is to be stored at ``model`` keeps its progress."""
    return f"{model.rstrip('/')}.checkpoints"


def plan(config: Config, source: Source, executor: Executor, monitor: Monitor) -> Job:
    """The fit that a config describes."""
    estimator, data = config.estimator(), config.data
    supervised = estimator.task_type.supervised
    if supervised and data.target is None:
        raise InputError("data.target: name the column to predict (--target)")
    require(source.columns, [*data.drop, *data.targets])
    columns = [name for name in source.columns if name not in (*data.drop, *data.targets)]
    roles = roles_for(columns, data.targets if supervised else (), data.weight, estimator)
    source = filtered_by(source, executor.scan)
    return replace(job_for(estimator, source, roles, executor), monitor=monitor)


def train(
    config: Config,
    job: Job,
    checkpoints: str | None = None,
    previous: Fitted | None = None,
    save: Callable[[Fitted], object] | None = None,
    shared: bool = False,
) -> Fitted:
    """Run a planned fit, warm-started from ``previous`` if given. The model is ready to be stored.

    The fit resumes from the folder or URL ``checkpoints``. That is emptied once the model
    exists and ``save``, if given, has returned. If other models' fits may have ``shared`` it, their
    checkpoints stay.
    """
    journal = None
    if checkpoints is not None:
        journal = Checkpoints(checkpoints, _identity(config, job, previous), job.monitor)
        job = replace(job, journal=journal)
        if job.settings.random_state is None:  # A rerun has to draw the same rows.
            seed = journal.remember("seed", lambda: secrets.randbits(32))
            job = replace(job, settings=replace(job.settings, random_state=seed))
    try:
        estimator = config.estimator()
        model: Fitted
        if isinstance(estimator, InfiniteForecaster):
            model = fit_forecaster(job, series_settings(estimator))
        else:
            model = fit(job) if previous is None else refit(job, previous)
        job.monitor.notice_all(dropped_rows(model.summary["dropped_rows"]))
        columns = model.readable_columns
        model = with_schema(model, columns, True, arguments_of(estimator), config.data.missing)
        model = _with_origin(model, job.source, config.data.where)
        if save is not None:
            save(model)
    except BaseException:
        if journal is not None:
            journal.flush()
        raise
    if journal is not None:
        journal.clear(shared)
    return model


def _with_origin(model: Fitted, source: Source, where: str | None) -> Fitted:
    """The model, with the snapshot and the filter that chose its rows, and not its ancestor's."""
    # A source that masks or narrows another keeps that one as its `source`.
    while not isinstance(source, View) and hasattr(source, "source"):
        source = source.source
    origin = {"snapshot": getattr(source, "snapshot", None), "where": where}
    summary = {key: value for key, value in model.summary.items() if key not in origin}
    return model.with_summary(summary | {key: value for key, value in origin.items() if value})


def _identity(config: Config, job: Job, previous: Fitted | None) -> str:
    """A digest of all that decides the model."""
    settings = arguments_of(config.estimator()) | {"n_jobs": None, "level": None}
    start = previous and (previous.model.kernel.coefficients, previous.model.kernel.bias)
    return tokenize(__version__, job.source.fingerprint, job.roles, job.task, settings, start)
