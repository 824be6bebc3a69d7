"""Whether the newest periods miss by more than noise.

The rows of one period share its weather, so the noise is measured between periods, and is never
taken below that of independent rows. The window's worst period counts only as much as its
second worst, since one holiday is no decay.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.workflows.config.policy import Monitoring
from itl_dist.workflows.monitoring.scores import Outcomes

ERRORS = 2.5
"""A miss is beyond noise at this many standard errors."""
FEWEST_PERIODS = 4
"""Fewer periods of a time column cannot tell decay from one unusual day."""

_FEWEST_ROWS = 30
_NORMAL_MEDIAN_STEP = 0.954
"""The median of |a − b| for independent standard normal a and b."""


@dataclass(frozen=True)
class Decay:
    """The tests on the row numbers of each period, oldest first. ``timed`` periods share shocks."""

    outcomes: Outcomes
    periods: Sequence[Array]
    section: Monitoring
    timed: bool

    @property
    def possible(self) -> bool:
        """Whether there are enough actuals for a test."""
        window = self.periods[-self.section.window :]
        needed = min(FEWEST_PERIODS, self.section.window) if self.timed else 1
        return len(window) >= needed and sum(map(len, window)) >= min(
            _FEWEST_ROWS, self.section.window
        )

    def alarms(self) -> list[str]:
        """A sentence for each sign of decay."""
        return [*self._coverage(), *self._loss()] if self.possible else []

    def _coverage(self) -> Iterator[str]:
        """The interval is tested if there is one, and else each level on both sides."""
        outcomes = self.outcomes
        if outcomes.below is None or outcomes.at_most is None:
            return
        tests = []
        if outcomes.interval and (inside := outcomes.inside) is not None:
            span = float(np.diff(outcomes.levels[list(outcomes.interval)])[0])
            tests.append((f"the {100 * span:.4g}% interval", span, 1 - inside, 1 - span, False))
        else:
            for k, level in enumerate(outcomes.levels):
                tests.append(
                    (f"level {level:g}", level, 1 - outcomes.at_most[:, k], 1 - level, False)
                )
                tests.append((f"level {level:g}", level, outcomes.below[:, k], level, True))
        for name, promised, missed, allowed, counts_covered in tests:
            mean, error = self._recent(missed, math.sqrt(allowed * (1 - allowed)))
            if mean - allowed > max(self.section.max_coverage_error, ERRORS * error):
                share = self._mean(missed, np.concatenate(self.periods[-self.section.window :]))
                covered = share if counts_covered else 1 - share
                yield f"{name} covers {covered:.1%} of the actuals, and should cover {promised:.1%}"

    def _loss(self) -> Iterator[str]:
        earlier, loss = self.periods[: -self.section.window], self.outcomes.loss.mean(axis=1)
        if len(earlier) < (max(self.section.window, FEWEST_PERIODS) if self.timed else 1):
            return
        before = np.concatenate(earlier)
        usual = self._mean(loss, before)
        mean, error = self._recent(loss, float(loss[before].std()))
        error *= math.sqrt(1 + self.section.window / len(earlier))
        if mean - usual > max(self.section.max_loss_increase * usual, ERRORS * error):
            now = self._mean(loss, np.concatenate(self.periods[-self.section.window :]))
            yield f"the loss is {now:.4g}, against {usual:.4g} in the {len(earlier)} periods before"

    def _recent(self, values: Array, spread: float) -> tuple[float, float]:
        """The window's mean, with its highest period capped at the next, and a standard error."""
        size = self.section.window
        means = np.array([self._mean(values, rows) for rows in self.periods])
        weights = [self.outcomes.weight[rows] for rows in self.periods[-size:]]
        window = means[-size:]
        if len(window) >= FEWEST_PERIODS:
            window = np.minimum(window, np.sort(window)[-2])
        each = np.concatenate(weights)
        error = spread * float(np.linalg.norm(each) / each.sum())
        calm = means[:-size] if len(means) >= size + max(size, FEWEST_PERIODS) else means
        if len(calm) >= FEWEST_PERIODS:
            # Steps between periods measure their noise, and a shift is only one step among them.
            between = float(np.median(np.abs(np.diff(calm)))) / _NORMAL_MEDIAN_STEP
            error = max(error, between / math.sqrt(len(window)))
        return float(np.average(window, weights=[part.sum() for part in weights])), error

    def _mean(self, values: Array, rows: Array) -> float:
        return float(np.average(values[rows], weights=self.outcomes.weight[rows]))
