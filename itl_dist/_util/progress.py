"""How a fit reports its progress and keeps to its time budget."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from itl_dist._util.notices import Notice


class Monitor:
    """Receives a fit's progress. This one passes notices on as warnings, and drops the rest."""

    def stage(self, name: str) -> None:
        """A new stage has begun."""

    def step(self, objective: float) -> None:
        """The solver has made a pass over the rows."""

    def inform(self, text: str) -> None:
        """Something that a log should show."""

    def notice(self, notice: Notice) -> None:
        """Something that the user should know."""
        notice.warn()

    def notice_all(self, notices: Iterable[Notice]) -> None:
        """`notice` for each."""
        for notice in notices:
            self.notice(notice)


@dataclass(frozen=True)
class DistinctNotices(Monitor):
    """For work that is done once for each target: passes on steps, and each notice once."""

    listener: Monitor
    _seen: set[str] = field(default_factory=set)

    def step(self, objective: float) -> None:
        self.listener.step(objective)

    def notice(self, notice: Notice) -> None:
        if str(notice) not in self._seen:
            self._seen.add(str(notice))
            self.listener.notice(notice)


@dataclass(frozen=True)
class TimeBudget:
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
