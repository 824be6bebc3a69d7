"""Typed YAML configs, whose errors name the key."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from itl_dist.errors import InputError
from itl_dist.estimators import ESTIMATORS
from itl_dist.estimators.base import InfiniteEstimator
from itl_dist.pipeline.data import Data
from itl_dist.pipeline.resources import Cluster
from itl_dist.pipeline.section import Section
from itl_dist.settings import checked


class Config(Section):
    """A whole config. ``model`` holds ``task`` and the arguments of that task's estimator."""

    data: Data = Data()
    model: dict[str, Any] = {}
    cluster: Cluster = Cluster()
    registry: str | None = None

    @classmethod
    def read(cls, path: str | Path | None, **overrides: dict[str, Any]) -> "Config":
        """The config in a file, if any, under the overrides of each section that are not None."""
        values = {} if path is None else _read_yaml(Path(path))
        for section, given in overrides.items():
            if isinstance(current := values.get(section) or {}, dict):
                values[section] = current | {k: v for k, v in given.items() if v is not None}
        try:
            config = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            reason = "no such key" if first["type"] == "extra_forbidden" else first["msg"]
            key = ".".join(map(str, first["loc"]))
            raise InputError(f"{key}: {reason.removeprefix('Value error, ')}") from None
        config.estimator()
        return config

    def estimator(self) -> InfiniteEstimator:
        """The estimator that ``model`` describes, not yet fitted."""
        settings = dict(self.model)
        task = settings.pop("task", "quantile")
        if not isinstance(task, str) or task not in ESTIMATORS:
            raise InputError(f"model.task: {task!r} is not one of {', '.join(ESTIMATORS)}")
        return ESTIMATORS[task](**checked(ESTIMATORS[task], settings, "model."))


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys such as data, model and registry")
    return values
