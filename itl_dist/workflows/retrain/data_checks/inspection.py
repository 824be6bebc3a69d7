"""Put each new batch through the checks, against the sound ones and those that pass before it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itl_dist.storage.registry.layout import Batch, Fault, Figures
from itl_dist.training.sampling.input_changes import (
    FEWEST_REFERENCES,
    LEVEL_FACTOR,
    UNITS_FACTOR,
    InputProfiles,
)
from itl_dist.training.sampling.periods import Periods
from itl_dist.workflows.retrain.data_checks import faults
from itl_dist.workflows.retrain.data_checks.faults import BatchHistory
from itl_dist.workflows.retrain.data_checks.relations import Relations


@dataclass
class Inspection:
    """The checks of one run's batches against the ``sound`` ones, whose positions ascend.

    ``figures``, ``profiles`` and ``relations`` cover both the sound batches and those to check.
    ``earlier`` is the ledger's record of each batch.
    """

    figures: Mapping[float, Figures]
    profiles: InputProfiles
    relations: Relations
    sound: list[float]
    earlier: Mapping[float, Batch]
    partial: frozenset[float]
    periods: Periods | None
    target: str | None

    def __post_init__(self) -> None:
        whole = [position for position in self.sound if position not in self.partial]
        daily = self.periods and len(whole) >= 28 and np.median(np.diff(whole)) == 1
        season = 7 if daily else 1
        levels = {position: self.figures[position].level for position in whole}
        known = {position: level for position, level in levels.items() if level is not None}
        self._levels = BatchHistory.of(known, season, LEVEL_FACTOR)
        sizes = {position: self.figures[position].rows for position in whole}
        if self.periods is None:
            sizes = {batch.position: batch.rows for batch in self._additions}
        self._sizes = BatchHistory.of(sizes, season, faults.ROWS_FACTOR)
        self._longest_gap = faults.longest_gap(self.sound)
        # Batches that are left out for their content still show that time has moved on.
        self._on_time = list(self.sound)
        for position in sorted(self.earlier):
            if position > self.sound[-1] and self._distance(position) <= self._longest_gap:
                self._on_time.append(position)
        self._references = [self.figures[position] for position in whole or self.sound]

    def run(
        self, positions: Sequence[float], accepted: Callable[[float], bool]
    ) -> dict[float, Fault | None]:
        """The fault of each batch that is not ``accepted``. The nearest are checked first."""
        last, found = self.sound[-1], {}
        for position in sorted(positions, key=lambda position: abs(position - last)):
            found[position] = None if accepted(position) else self._worst_fault(position)
            if found[position] is None:
                self._add_sound(position)
        return found

    def _worst_fault(self, position: float) -> Fault | None:
        fault = min(self._faults(position), key=lambda fault: fault.may_last, default=None)
        if self._distance(position) <= self._longest_gap:
            self._on_time.append(position)
        return fault

    def _add_sound(self, position: float) -> None:
        """Let a batch be a neighbour of those that are checked after it."""
        self.sound.append(position)
        self._on_time.append(position)
        if position not in self.partial:
            figures = self.figures[position]
            self._sizes.values[position] = figures.rows
            if figures.level is not None:
                self._levels.values[position] = figures.level

    def _distance(self, position: float) -> float:
        return min(abs(position - known) for known in self._on_time)

    def _faults(self, position: float) -> Iterator[Fault]:
        figures, partial = self.figures[position], position in self.partial
        for fault in faults.content_faults(figures, self._references, self.target):
            if not partial or fault.column in (None, self.target):
                yield fault
        if self.periods is not None:
            gap = self._distance(position)
            if gap > self._longest_gap:
                distance = (
                    f"{gap * self.periods.width:,g}" if self.periods.width else f"{gap:,g} days"
                )
                text = f"lies {distance} away from the other rows"
                may_last = not self.periods.is_future(position)
                yield Fault(column=self.periods.column, text=text, may_last=may_last)
        before = self._recorded_peers(position)
        if figures.level is not None:
            levels = [batch.level for batch in before if batch.level is not None]
            ratio = self._levels.unusual(position, figures.level, levels)
            # Part of a day may be its quietest hours, so only new units count there.
            if ratio is not None and not (partial and 1 / UNITS_FACTOR < ratio < UNITS_FACTOR):
                yield faults.level_fault(self.target, ratio)
        changed_inputs = list(self._input_faults(position))
        yield from changed_inputs
        if partial:
            return
        if len(self._sizes.values) >= FEWEST_REFERENCES:
            ratio = self._sizes.unusual(position, figures.rows, [batch.rows for batch in before])
            # With no time column, a run that was missed makes the next batch larger.
            if ratio is not None and (self.periods or ratio < 1):
                yield faults.rows_fault(figures.rows, ratio)
        if not changed_inputs:  # They would upset the relations, and be the better explanation.
            yield from self.relations.faults(position)

    def _input_faults(self, position: float) -> Iterator[Fault]:
        sound = np.array([at for at in self.sound if at not in self.partial])
        at = position if self.periods else 0.0
        for name, profiles in self.profiles.columns.items():
            if (change := self.profiles.change(name, at, sound)) is None:
                continue
            # Part of a day is no fair sample. With no time column, nor need a batch be one.
            unfair = position in self.partial or (
                self.periods is None and profiles.within_range(at, sound)
            )
            if not ((fault := faults.input_fault(name, change)).may_last and unfair):
                yield fault

    def _recorded_peers(self, position: float) -> list[Batch]:
        """The ledger's entries that a batch may resemble: its sound self, or the last additions."""
        if self.periods is None:
            return self._additions[-3:]
        batch = self.earlier.get(position)
        return [batch] if batch and not batch.fault else []

    @cached_property
    def _additions(self) -> list[Batch]:
        """The sound batches that runs have added to the first."""
        return [batch for at, batch in sorted(self.earlier.items()) if at > 1 and not batch.fault]
