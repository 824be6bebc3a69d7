"""Typed YAML configs, whose errors name the key."""

import os
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from itl_dist._util.errors import InputError
from itl_dist._util.progress import Monitor
from itl_dist.data.rows import Source
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.estimators.forecaster import FORECAST, InfiniteForecaster, series_settings
from itl_dist.executors.base import Executor
from itl_dist.settings import checked
from itl_dist.workflows.config.cluster import Cluster, open_executor
from itl_dist.workflows.config.data import Data
from itl_dist.workflows.config.policy import Export, Gate, Monitoring, Retrain, Schedule, Scoring
from itl_dist.workflows.config.section import Section
from itl_dist.workflows.config.yaml_file import read_yaml

_REASONS = {
    "missing": "this key is required",
    "extra_forbidden": "no such key",
    "model_type": "this takes keys and values, indented below it",
    "dict_type": "this takes keys and values, indented below it",
}
_PATHS = {
    "data": ("source", "staging"),
    "score": ("source", "out", "totals", "plan", "orders"),
    "monitor": ("actuals", "predictions", "report"),
    "export": ("out",),
}
_FORECAST_KEYS = {field.name for field in fields(InfiniteForecaster)} - {
    field.name for field in fields(ESTIMATORS["quantile"])
}
_RIVALS = {
    "scheduler": ("workers", "memory_limit"),
    "workers": ("scheduler",),
    "memory_limit": ("scheduler",),
}
"""A flag that chooses one kind of cluster sets aside the file's keys for the other."""


class Config(Section):
    """A whole config. ``model`` holds ``task`` and the arguments of that task's estimator."""

    data: Data = Data()
    model: dict[str, Any] = {}
    cluster: Cluster = Cluster()
    registry: Annotated[str, Field(min_length=1)] | None = None
    retrain: Retrain = Retrain()
    gate: Gate = Gate()
    score: Scoring | None = None
    monitor: Monitoring | None = None
    export: Export | None = None
    schedule: Schedule | None = None

    @classmethod
    def read(cls, path: str | Path | None, **overrides: dict[str, Any]) -> "Config":
        """The config in a file, if any, under the overrides of each section that are not None.

        Paths in the file are relative to its folder, so it means the same wherever it is run.
        """
        values = {} if path is None else _anchored(read_yaml(Path(path)), Path(path).parent)
        for section, flags in overrides.items():
            if isinstance(current := values.get(section, {}), dict):
                given = {key: value for key, value in flags.items() if value is not None}
                beaten = {rival for key in given for rival in _RIVALS.get(key, ())}
                values[section] = {k: v for k, v in current.items() if k not in beaten} | given
        try:
            config = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = _REASONS.get(first["type"], first["msg"]).removeprefix("Value error, ")
            raise InputError(f"{'.'.join(map(str, first['loc']))}: {reason}") from None
        if (kernel := config.estimator().kernel) is not None:
            from itl_dist.training.builders import check_kernel  # Predicting does without it.

            check_kernel(kernel, "model.kernel")
        if config.estimator().time_column is None and config.retrain.window is not None:
            raise InputError("retrain.window: this needs model.time_column")
        if config.export and config.forecasts:
            raise InputError("export: a forecaster cannot be exported")
        if config.score and not config.forecasts:
            if config.score.source is None:
                raise InputError(f"score.source: {_REASONS['missing']}")
            if config.score.totals or config.score.plan:
                raise InputError("score: totals and orders are for forecasters")
        return config

    @property
    def forecasts(self) -> bool:
        """Whether the model is a forecaster."""
        return self.model.get("task") == FORECAST

    def estimator(self) -> InfiniteEstimator | InfiniteForecaster:
        """The estimator that ``model`` describes, not yet fitted."""
        settings = dict(self.model)
        task = settings.pop("task", "quantile")
        if self.forecasts:
            forecaster = InfiniteForecaster(**checked(InfiniteForecaster, settings, "model."))
            series_settings(forecaster)
            return forecaster
        if not isinstance(task, str) or task not in ESTIMATORS:
            raise InputError(
                f"model.task: {task!r} is not one of {', '.join([*ESTIMATORS, FORECAST])}"
            )
        if misplaced := settings.keys() & _FORECAST_KEYS:
            raise InputError(
                f"model.{min(misplaced)}: this is for forecasters, so add --task forecast"
            )
        return ESTIMATORS[task](**checked(ESTIMATORS[task], settings, "model."))

    def open_executor(self, distributed: bool = False) -> AbstractContextManager[Executor]:
        """The executor of ``cluster``, on at most ``model.n_jobs`` cores by default."""
        return open_executor(self.cluster, distributed, self.estimator().n_jobs)

    def data_at(self, source: str) -> Data:
        """Another source, read in the way of ``data``, but whole: with no filter and no roles."""
        unset = dict.fromkeys(("target", "weight", "where", "snapshot"))
        return self.data.model_copy(update={"source": source, **unset})

    def open_training_rows(self, monitor: Monitor) -> AbstractContextManager[Source]:
        """The rows of ``data``, with the columns that ``model`` names."""
        estimator = self.estimator()
        censored = self.model.get("censored_column")
        return self.data.open(
            monitor, names=(estimator.time_column, estimator.group_column, censored)
        )


def task_in(path: str | Path) -> Any:
    """A file's ``model.task``, before anything is checked."""
    model = read_yaml(Path(path)).get("model")
    return model.get("task") if isinstance(model, dict) else None


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The file's sections, without empty ones, and with absolute paths."""
    values = {key: value for key, value in values.items() if value is not None}
    places = [(values.get(name), key) for name, keys in _PATHS.items() for key in keys]
    for section, key in ((values, "registry"), *places):
        path = section.get(key) if isinstance(section, dict) else None
        if section and isinstance(path, str) and path and "://" not in path:
            section[key] = os.path.abspath(folder / os.path.expanduser(path))
    return values
