"""What the user should know about their data, as records that add up over blocks of rows."""

import inspect
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from itl_dist._util.errors import ItlWarning
from itl_dist._util.text import shortened

_MOST_COLUMNS = 20
"""The most notices of one kind that are put into words."""
_COLLECTED: ContextVar["list[Notice] | None"] = ContextVar("collected notices", default=None)


@dataclass(frozen=True)
class Notice:
    """One finding of some ``kind``, about a ``count`` of rows or values in a ``column``.

    ``template`` is formatted last, with those fields, the ``details``, the most frequent of the
    ``values`` as ``examples``, and ``s`` for a plural. Users' text is never part of the template.
    """

    kind: str
    template: str
    column: str | None = None
    count: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    values: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(
        cls,
        kind: str,
        template: str,
        column: str | None = None,
        count: int | None = None,
        **details: Any,
    ) -> "Notice":
        """The notice with these details."""
        return cls(kind, template, column, count, details)

    def __str__(self) -> str:
        examples = ", ".join(repr(value) for value, _ in self.values.most_common(3))
        words = {"examples": examples, "s": "" if self.count == 1 else "s"}
        text = self.template.format(column=self.column, count=self.count, **words, **self.details)
        return shortened(text)

    def warn(self) -> None:
        """Issue it as an `ItlWarning`, at the line that called the package."""
        if (found := _COLLECTED.get()) is not None:
            found.append(self)
            return
        warning = ItlWarning(str(self))
        warning.kind, warning.column, warning.count = self.kind, self.column, self.count
        warnings.warn(warning, stacklevel=_own_frames())


class Notices:
    """Notices, in which those of one kind and column are joined, and a count of zero is none."""

    def __init__(self, notices: Iterable[Notice] = ()) -> None:
        self._found: dict[tuple[str, str | None], Notice] = {}
        for notice in (notice for notice in notices if notice.count != 0):
            known = self._found.get(key := (notice.kind, notice.column))
            if known and known.count and notice.count:
                count, values = known.count + notice.count, known.values + notice.values
                self._found[key] = replace(known, count=count, values=values)
            else:
                self._found.setdefault(key, notice)

    def __add__(self, other: "Notices") -> "Notices":
        return Notices([*self._found.values(), *other._found.values()])

    def __iter__(self) -> Iterator[Notice]:
        """The notices to show. Of a kind that very many columns have, the rest are counted."""
        kinds = Counter[str]()
        for notice in self._found.values():
            kinds[notice.kind] += 1
            if kinds[notice.kind] <= _MOST_COLUMNS:
                yield notice
        if rest := sum(max(count - _MOST_COLUMNS, 0) for count in kinds.values()):
            yield Notice("more", "{count:,} more notices about columns are left out", count=rest)

    def of_kind(self, kind: str) -> list[Notice]:
        """Every notice of one kind."""
        return [notice for notice in self._found.values() if notice.kind == kind]

    def messages(self) -> list[str]:
        """One sentence for each notice."""
        return [str(notice) for notice in self]

    def warn(self) -> None:
        """Issue each as an `ItlWarning`."""
        for notice in self:
            notice.warn()


NO_NOTICES = Notices()


def _own_frames() -> int:
    """How many of the innermost calls, this one included, are the package's."""
    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("itl_dist."):
        frame, count = frame.f_back, count + 1
    return count


@contextmanager
def collected() -> Iterator[list[Notice]]:
    """Gather the notices that this thread would warn of, as `warnings` cannot for one thread."""
    token = _COLLECTED.set(found := list[Notice]())
    try:
        yield found
    finally:
        _COLLECTED.reset(token)


def dropped_rows(count: int, target: str | None = None) -> Notices:
    """The notice about so many rows with no target, if there are any. They may have others."""
    template = "{count:,} rows have no target and were dropped"
    template += " where {column!r} is needed" if target else ""
    return Notices([Notice("no_target", template, target, count)])
