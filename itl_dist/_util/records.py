"""Immutable parts of a model, and the array types that they hold.

A record is a frozen dataclass that the store writes under a fixed name. An array field that
names its dimensions, as in ``Annotated[Array, "center coordinate"]``, becomes a variable of
the dataset; any other must be small, and is kept in its attributes. Names and fields are part
of the model format: see docs/reference/format.md before changing one.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

from numpy.typing import NDArray

Array = NDArray[Any]

RECORDS: dict[str, type] = {}

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def record(name: str) -> Callable[[type[T]], type[T]]:
    """Make a class a frozen dataclass that is stored as ``name``."""

    def register(cls: type[T]) -> type[T]:
        RECORDS[name] = dataclass(frozen=True, eq=False)(cls)
        return cls

    return register


class StoredAs(str):
    """Annotates a field with what stands for it in its variables' names, or "" for nothing."""


def import_modules(package: str) -> None:
    """Import every module of a package, so that each registers what it defines."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
