"""Where a fit keeps the results of its costly steps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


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
class PrefixedJournal(Journal):
    """A part of the ``whole``, for one of several fits whose steps could have the same keys."""

    whole: Journal
    prefix: str

    def recall(self, key: str) -> Any:
        return self.whole.recall(f"{self.prefix}/{key}")

    def keep(self, key: str, value: Any, final: bool = True) -> None:
        self.whole.keep(f"{self.prefix}/{key}", value, final)
