"""A registry stands wherever a model is read, and means its current version."""

import os

from itl_dist._util.errors import StoreError
from itl_dist.model.fitted import Fitted
from itl_dist.storage.models import load_model
from itl_dist.storage.registry.versions import Registry


def load_current(location: str | os.PathLike[str]) -> Fitted:
    """The model at a path, or the current version of the registry there."""
    registry = Registry.at(location)
    if not registry.exists():
        return load_model(location)
    number = registry.index().current
    while number is not None:
        try:
            return registry.model(number)
        except StoreError:
            # The version may have been replaced and pruned since the index was read.
            number, tried = registry.index().current, number
            if number == tried:
                raise
    raise StoreError(f"{registry} has no current version: `itl models list` shows what it holds")
