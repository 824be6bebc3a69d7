"""The rows on which a model that forecasts is judged: the newest, and those after a trial fit."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.storage.registry.layout import Ledger
from itl_dist.training.job import Job
from itl_dist.workflows.periods import NO_TIME, Periods
from itl_dist.workflows.retrain.row_masks import RowMask
from itl_dist.workflows.retrain.split import GATE_ROWS, TRAINING_ROWS, Split

HORIZON = 14
"""A trial fit stops this many periods before the end, or a tenth of them if that is fewer."""
RECENT_ROWS = 200
"""The newest periods that compare two versions hold about this many of the gate's rows."""

_MOST_RECENT_PERIODS = 120


@dataclass(frozen=True)
class Stretch:
    """Keeps the rows that any of ``masks`` selects, from period ``first`` to before ``end``."""

    masks: tuple[str, ...]
    periods: Periods
    first: float
    end: float

    def __call__(self, table: pa.Table) -> Array:
        positions = self.periods.locate(table)
        selected = RowMask(self.masks)(table)
        return np.asarray(selected & (self.first <= positions) & (positions < self.end))


@dataclass(frozen=True)
class Timeline:
    """The sound periods of a split, oldest first, and the rows in each."""

    split: Split
    periods: Periods
    positions: Array
    rows: Array

    @classmethod
    def of(cls, split: Split, periods: Periods, ledger: Ledger, window: float | None) -> "Timeline":
        """The ledger's sound periods that lie within the window."""
        sound = [batch for batch in ledger.batches if not batch.fault and batch.position != NO_TIME]
        positions = np.array([batch.position for batch in sound])
        reach = np.inf if window is None else window / (periods.width or 1)
        inside = positions > positions.max(initial=-np.inf) - reach
        return cls(
            split, periods, positions[inside], np.array([batch.rows for batch in sound])[inside]
        )

    @property
    def horizon(self) -> int:
        """How many periods a trial fit must forecast. With none, there are too few for a trial."""
        return min(HORIZON, len(self.positions) // 10)

    def recent(self) -> Job:
        """The gate's rows of the newest periods."""
        expected = np.cumsum(self.rows[::-1]) * self.split.rule.share
        count = max(int(np.searchsorted(expected, RECENT_ROWS)) + 1, self.horizon)
        first = self.positions[-min(count, _MOST_RECENT_PERIODS) :].min(initial=NO_TIME)
        return self._job((GATE_ROWS,), first, NO_TIME)

    def past(self) -> Job:
        """The training rows before the horizon."""
        return self._job((TRAINING_ROWS,), -np.inf, self.positions[-self.horizon])

    def future(self) -> Job:
        """All rows within the horizon."""
        return self._job((TRAINING_ROWS, GATE_ROWS), self.positions[-self.horizon], NO_TIME)

    def _job(self, masks: tuple[str, ...], first: float, end: float) -> Job:
        job, keep = self.split.job, Stretch(masks, self.periods, float(first), float(end))
        return replace(job, roles=replace(job.roles, extra=(*job.roles.extra, *masks), keep=keep))
