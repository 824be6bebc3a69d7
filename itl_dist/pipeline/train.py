"""Fit the estimator of a config on a source of rows."""

from dataclasses import replace

from itl_dist.columns import require
from itl_dist.errors import InputError
from itl_dist.estimators.inputs import roles_for
from itl_dist.executors.base import Executor
from itl_dist.fitting.fit import fit
from itl_dist.fitting.job import Job
from itl_dist.model import Model
from itl_dist.pipeline.config import Config
from itl_dist.rows import Source
from itl_dist.training.context import Monitor


def plan(config: Config, source: Source, executor: Executor, monitor: Monitor) -> Job:
    """The fit that a config describes."""
    estimator, data = config.estimator(), config.data
    supervised = estimator.task_type.supervised
    if supervised and data.target is None:
        raise InputError("data.target: name the column to predict (--target)")
    require(source.columns, [name for name in (*data.drop, data.target) if name is not None])
    columns = [name for name in source.columns if name not in (*data.drop, data.target)]
    roles = roles_for(columns, data.target if supervised else None, data.weight, estimator)
    return replace(estimator._job(source, roles, executor), monitor=monitor)


def train(config: Config, job: Job) -> Model:
    """Run a planned fit. The model is ready to be stored."""
    model = fit(job)
    if dropped := model.summary["dropped_rows"]:
        job.monitor.notice(f"{dropped:,} rows have no target and were dropped")
    return config.estimator()._adopt(model, list(job.roles.inputs))._stored()
