"""How a fit reports progress, keeps checkpoints and minds the time."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from itl_dist.errors import ItlWarning

T = TypeVar("T")


class Monitor:
    """Hears how a fit is going. This one passes notices on as warnings, and drops the rest."""

    def stage(self, name: str) -> None:
        """A new stage has begun."""

    def step(self, objective: float) -> None:
        """The solver has made a pass over the rows."""

    def inform(self, text: str) -> None:
        """Something that a log should show."""

    def notice(self, text: str) -> None:
        """Something that the user should know."""
        warnings.warn(text, ItlWarning, stacklevel=2)


class Journal:
    """Keeps the results of a fit's steps, so that a rerun can skip them. This one keeps none.

    A fit is a deterministic series of steps, so a key names the same step in every run on the
    same data and settings. Values are records.
    """

    def recall(self, key: str) -> Any:
        """The value last kept under ``key``, or None."""
        return None

    def keep(self, key: str, value: Any, final: bool = True) -> None:
        """Keep a value. One that is not ``final`` will soon be replaced, and may be skipped."""

    def remember(self, key: str, compute: Callable[[], T]) -> T:
        """The kept result of a step, computed first if need be."""
        value: T | None = self.recall(key)
        if value is None:
            value = compute()
            self.keep(key, value)
        return value


@dataclass(frozen=True)
class Clock:
    """A time budget in seconds, counted from its creation."""

    budget: float = math.inf
    started: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        """Seconds so far."""
        return time.monotonic() - self.started

    def past(self, share: float) -> bool:
        """Whether more than this share of the budget is spent."""
        return self.elapsed > share * self.budget
