"""Find the few periods in which an input has other units, and keep those values out of a fit."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.notices import Notice
from itl_dist._util.records import Array
from itl_dist.data.columns import kind_of, listing
from itl_dist.data.rows import Source
from itl_dist.training.job import Job
from itl_dist.training.sampling.input_changes import (
    FEWEST_REFERENCES,
    UNITS_FACTOR,
    Change,
    InputProfiles,
    Profiles,
)
from itl_dist.training.sampling.periods import Periods
from itl_dist.training.sampling.survey import Survey, survey

_MOST_ROWS, _MOST_CELLS = 50_000, 2_000_000
_MOST_SHARE = 0.25
"""A change in a larger share of the periods is part of the data."""
_FEWEST_ROWS = 5
"""Fewer rows than this are left to the rule for wild values."""
_FEWEST_FOR_MODERATE, _LONG_TAIL = 28, 3.0
"""A change within `UNITS_FACTOR` is judged only against so many periods, and only if the largest
of their sizes is under so many times the median."""
_CAUTION = 1.25
"""Nobody can accept a period that a fit leaves out, so its margins are wider than a run's."""


@dataclass(frozen=True)
class SpoiledPeriods:
    """For each column that has spoiled periods, its change by their positions."""

    periods: Periods
    changes: dict[str, dict[float, Change]]

    def rows(self, table: pa.Table, name: str) -> Array:
        """The rows in which a column is spoiled."""
        return np.isin(self.periods.locate(table), list(self.changes[name]))

    def notices(self, outcome: str) -> Iterator[Notice]:
        """A notice for each column, which ends with what was done about it."""
        for name, changes in self.changes.items():
            yield Notice.of(
                "spoiled_periods",
                "on {periods}, column {column!r} {change}, so {outcome}",
                name,
                periods=listing([self.periods.name(position) for position in changes], 5),
                change=next(iter(changes.values())).text,
                outcome=outcome,
            )


def find_spoiled_periods(job: Job, found: Survey) -> SpoiledPeriods | None:
    """The periods are those of the time column, or else of the first input that holds dates."""
    inputs = job.roles.inputs
    sample = found.sample[: min(_MOST_ROWS, _MOST_CELLS // len(inputs))]
    asked = job.settings.time_column
    time = first_dates(inputs, sample.schema) if asked is None else str(asked)
    if time is None or time not in sample.column_names or not job.checks_periods:
        return None
    dated = kind_of(time, sample[time].type) != "number"
    periods = Periods(time) if dated else Periods.of(job.source, job.executor, time)
    positions, changes = periods.locate(sample), {}
    profiles = InputProfiles.of(
        sample, positions, [name for name in inputs if name != time], job.roles.target
    )
    for name in profiles.columns:
        spoiled = _spoiled(profiles, name)
        if spoiled and np.isin(positions, list(spoiled)).sum() >= _FEWEST_ROWS:
            changes[name] = spoiled
    return SpoiledPeriods(periods, changes) if changes else None


def first_dates(inputs: Sequence[str], schema: pa.Schema) -> str | None:
    """The first input that holds dates."""
    dates = (name for name in inputs if kind_of(name, schema.field(name).type) == "timestamp")
    return next(dates, None)


def survey_sound_rows(job: Job, seed: int) -> tuple[Job, Survey]:
    """The job less the rows of spoiled periods, and its survey."""
    found = survey(job, seed)
    if (spoiled := find_spoiled_periods(job, found)) is None:
        return job, found
    job.monitor.notice_all(spoiled.notices("those rows were left out"))
    keep = functools.partial(_sound_rows, spoiled, job.roles.keep)
    job = replace(job, roles=replace(job.roles, keep=keep))
    return job, survey(job, seed)


def survey_sound_values(job: Job, seed: int) -> tuple[Job, Survey]:
    """The job with its spoiled values missing, and its survey. A series needs all its targets."""
    found = survey(job, seed)
    if (spoiled := find_spoiled_periods(job, found)) is None:
        return job, found
    job.monitor.notice_all(spoiled.notices("those values were read as missing"))
    job = replace(job, source=_SoundValues(job.source, spoiled))
    return job, survey(job, seed)


def _spoiled(profiles: InputProfiles, name: str) -> dict[float, Change]:
    """The periods that stand apart from the others, if they fail the check against those."""
    column = profiles.columns[name]
    apart = _apart(column)
    if not 0 < apart.sum() <= _MOST_SHARE * len(apart):
        return {}
    sound, size = column[~apart], column.size
    sizes = sound.size[sound.nonzero > 0]
    if len(sizes) < FEWEST_REFERENCES:
        return {}
    # A column with a long tail, such as a budget for promotions, may go much further.
    tail = sizes.max() / np.median(sizes)
    factor = max(UNITS_FACTOR, tail**2)
    suspect = apart & (size > 0) & ((size > factor * sizes.max()) | (size < sizes.min() / factor))
    # A moderate change is a real one if it comes back, or stays among the usual values.
    once = np.ptp(np.flatnonzero(apart)) < apart.sum()
    if once and tail < _LONG_TAIL and len(sizes) >= _FEWEST_FOR_MODERATE:
        for k in np.flatnonzero(apart & ~suspect):
            suspect[k] = not column.within_range(column.position[k], sound.position)
    # However large the change, it is an event if the target responds to it.
    suspects = column.position[suspect].tolist()
    suspects = [at for at in suspects if not profiles.target_responds(at, sound.position, _CAUTION)]
    changes = {at: profiles.change(name, at, sound.position, _CAUTION) for at in suspects}
    failed = [change for change in changes.values() if change]
    if 2 * len(failed) < max(len(suspects), 1):
        return {}
    return {at: change or failed[0] for at, change in changes.items()}


def _apart(column: Profiles) -> Array:
    """The periods whose centre or size lies past a gap that is wider than the others' range."""
    apart, sized = _past_gap(column.center) | _past_gap(-column.center), column.nonzero > 0
    logs = np.log(column.size[sized])
    apart[sized] |= _past_gap(logs, np.log(UNITS_FACTOR)) | _past_gap(-logs, np.log(UNITS_FACTOR))
    return apart


def _past_gap(values: Array, enough: float = np.inf) -> Array:
    """The highest values, if a gap below them is wider than ``enough`` or the others' range."""
    if len(values) <= FEWEST_REFERENCES:
        return np.zeros(len(values), bool)
    ordered, most = np.sort(values), int(_MOST_SHARE * len(values))
    below = ordered[-1 - most : -1]
    wide = ordered[-most:] - below > np.minimum(below - ordered[most], enough)
    return np.asarray(values > below[wide].min(initial=np.inf))


def _sound_rows(
    spoiled: SpoiledPeriods, keep: Callable[[pa.Table], Array] | None, table: pa.Table
) -> Array:
    sound = ~np.any([spoiled.rows(table, name) for name in spoiled.changes], axis=0)
    return np.asarray(sound if keep is None else sound & keep(table))


@dataclass(frozen=True)
class _SoundValues:
    """A `Source` in which the spoiled values are missing."""

    source: Source
    spoiled: SpoiledPeriods

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def columns(self) -> list[str]:
        return self.source.columns

    @property
    def fingerprint(self) -> str:
        return f"{self.source.fingerprint} less {self.spoiled}"

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        needed = list(dict.fromkeys([*columns, self.spoiled.periods.column]))
        read = self.source.reader(start, stop, needed)
        return functools.partial(_read_sound_values, read, self.spoiled, columns)


def _read_sound_values(
    read: Callable[[], pa.Table], spoiled: SpoiledPeriods, columns: list[str]
) -> pa.Table:
    table = read()
    blanked = {
        name: pc.if_else(spoiled.rows(table, name), None, table[name])
        for name in spoiled.changes
        if name in columns
    }
    return pa.table({name: blanked.get(name, table[name]) for name in columns})
