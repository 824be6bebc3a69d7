"""Split rows by period: the newest ones for the gate, and the two sides of a trial fit."""

from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.storage.registry.layout import Ledger
from itl_dist.training.job import Job
from itl_dist.training.sampling.periods import NO_TIME, Periods
from itl_dist.workflows.retrain.row_masks import RowMask
from itl_dist.workflows.retrain.split import GATE_ROWS, TRAINING_ROWS, Split

HORIZON = 14
"""A trial fit stops this many periods before the end, or a tenth of them if that is fewer."""
RECENT_ROWS = 200
"""The newest periods that compare two versions hold about this many of the gate's rows."""

_MOST_RECENT_PERIODS = 120


@dataclass(frozen=True)
class PeriodSplit:
    """The sound periods of a split, oldest first, and the number of rows in each."""

    split: Split
    periods: Periods
    positions: Array
    rows: Array

    @classmethod
    def of(
        cls, split: Split, periods: Periods, ledger: Ledger, window: float | None
    ) -> "PeriodSplit":
        """The ledger's sound periods that lie within the window."""
        sound = [batch for batch in ledger.batches if not batch.fault and batch.position != NO_TIME]
        positions = np.array([batch.position for batch in sound])
        window_periods = np.inf if window is None else window / (periods.width or 1)
        inside = positions > positions.max(initial=-np.inf) - window_periods
        return cls(
            split, periods, positions[inside], np.array([batch.rows for batch in sound])[inside]
        )

    @property
    def horizon(self) -> int:
        """How many periods a trial fit must forecast, or 0 if there are too few for a trial."""
        return min(HORIZON, len(self.positions) // 10)

    def recent(self) -> Job:
        """The gate's rows of the newest periods."""
        expected = np.cumsum(self.rows[::-1]) * self.split.rule.share
        count = max(int(np.searchsorted(expected, RECENT_ROWS)) + 1, self.horizon)
        first = self.positions[-min(count, _MOST_RECENT_PERIODS) :].min(initial=NO_TIME)
        return self.split.select(RowMask((GATE_ROWS,), self.periods, first))

    def trial_training(self) -> Job:
        """The training rows before the horizon."""
        end = self.positions[-self.horizon]
        return self.split.select(RowMask((TRAINING_ROWS,), self.periods, end=end))

    def trial_validation(self) -> Job:
        """All rows within the horizon."""
        first = self.positions[-self.horizon]
        return self.split.select(RowMask((TRAINING_ROWS, GATE_ROWS), self.periods, first))
