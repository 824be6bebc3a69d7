"""Decide which batches a run may learn from, and keep the ledger that the next run starts from."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.model.fitted import Model
from itl_dist.storage.registry.layout import Batch, DataChecks, Fault, Figures, Ledger
from itl_dist.training.job import Job
from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.periods import NO_TIME, Periods
from itl_dist.workflows.retrain.row_masks import Bits
from itl_dist.workflows.retrain.soundness import checks, samples
from itl_dist.workflows.retrain.soundness.batches import (
    MAX_REFERENCES,
    Batches,
    Locate,
    by_addition,
    by_period,
)
from itl_dist.workflows.retrain.soundness.inspection import Inspection

_LEAST_KEPT = 0.6
"""A source with a smaller share of the rows that it had has lost rows."""
_OWN_HISTORY = 8
"""This many times ``gate.accept_after`` unusual periods need no second run to confirm them."""


@dataclass(frozen=True)
class Known:
    """What earlier runs know: the ``ledger`` and its ``keys``, and the current ``model``.

    A version from before ledgers can tell only which rows are ``unseen``. With neither, every row
    is trusted. ``skill`` is the model's on rows that it did not fit.
    """

    ledger: Ledger | None = None
    keys: bytes = b""
    unseen: Bits | None = None
    model: Model | None = None
    skill: float = 0.0


@dataclass(frozen=True)
class Screening:
    """The ``outcome`` of the checks, the next ledger, and a flag on each row to leave out.

    ``references`` counts the sound batches that new ones were compared with, if any were new.
    """

    outcome: DataChecks
    ledger: Ledger
    keys: bytes
    periods: Periods | None
    left_out: Bits | None = None
    references: int | None = None
    notes: list[str] = field(default_factory=list)


def screen(
    job: Job, gate: Gate, window: float | None, known: Known, skipped: float = -math.inf
) -> Screening:
    """Check the batches that are new or have changed. Rows up to ``skipped`` may be unread."""
    columns, target, ledger = job.roles.columns, job.roles.target, known.ledger
    # Rows keep their keys when an input is added or dropped, while the files have the old ones.
    keyed = ledger.columns if ledger and set(ledger.columns) <= set(job.source.columns) else columns
    periods, batches = _cut(job, keyed, known)
    earlier = _earlier(job, batches, known, periods)
    # One more period, since days are counted on the column's clock, and ``skipped`` in UTC.
    edge = skipped / (periods.width or 1) + 1 if periods else -math.inf
    rewritten = _rewritten(batches, {at: earlier[at] for at in earlier if at > edge}, periods)
    due = [
        at
        for at in sorted(batches.digests)
        if at > edge and _is_due(batches.digests[at], earlier.get(at), rewritten)
    ]
    faults = {at: earlier[at].fault for at in batches.digests if at in earlier and at not in due}
    sound = [at for at in sorted(faults) if not faults[at] and edge < at != NO_TIME]
    if periods is None:
        sound = [] if rewritten else list(batches.slices)
    sound = sound[-MAX_REFERENCES:] if due else []

    drawn, whole = samples.draw(job, batches, columns, [*sound, *due] if sound else [])
    figures = {
        at: samples.measure(rows, batches.rows[at], columns, target) for at, rows in drawn.items()
    }
    name = periods.name if periods else "batch {:g}".format

    def agreement(position: float) -> tuple[float, int] | None:
        if known.model is None or target is None:
            return None
        return samples.agreement(known.model, job.roles, drawn[position])

    faults |= dict.fromkeys(due)
    if references := [position for position in sound if position in figures]:
        inspection = Inspection(
            figures, references, earlier, batches.partial, periods, target, agreement, known.skill
        )
        dated = [position for position in due if position in figures and position != NO_TIME]
        faults |= inspection.run(dated, lambda position: gate.accepts(name(position)))
        if NO_TIME in due:
            faults[NO_TIME] = _no_time_fault(job, batches, earlier)
    lasting = _lasting(faults, due, gate.accept_after)
    found = {
        position: fault.model_copy(update={"batch": name(position), "rows": batches.rows[position]})
        for position, fault in sorted(faults.items())
        if fault and position not in lasting and not gate.accepts(name(position))
    }

    table = samples.measure(whole, job.source.rows, columns, target)
    overall = _table_faults(table, ledger, batches, periods, window, rewritten, target)
    times = [position for position in batches.digests if position not in (*found, NO_TIME)]
    return Screening(
        outcome=DataChecks(
            faults=[*overall, *(fault for position, fault in found.items() if position in due)],
            left_out=[fault for position, fault in found.items() if position not in due],
            rewritten=rewritten or bool(overall),
            newest=max(times, default=None) if periods else None,
        ),
        ledger=Ledger(
            columns=keyed,
            time_column=periods.column if periods else None,
            width=periods.width if periods else None,
            key_share=batches.key_share,
            batches=_entries(batches, {**earlier, **figures}, found),
            table=table,
        ),
        keys=batches.keys,
        periods=periods,
        left_out=_flag(job, batches.locate, list(found), periods) if found else None,
        references=len(sound) if due else None,
        notes=[
            f"the change from {name(at)} on has lasted, and is taken as real" for at in lasting[:1]
        ],
    )


def _is_due(digest: int, before: Batch | None, rewritten: bool) -> bool:
    """A source that was rewritten is checked as a whole, and not each sound batch again."""
    return before is None or (before.digest != digest and (bool(before.fault) or not rewritten))


def _entries(
    batches: Batches, measured: Mapping[float, Batch | Figures], faults: Mapping[float, Fault]
) -> list[Batch]:
    return [
        Batch(
            position=position,
            rows=batches.rows[position],
            digest=digest,
            level=measured[position].level if position in measured else None,
            fault=faults.get(position),
        )
        for position, digest in sorted(batches.digests.items())
    ]


def _cut(job: Job, keyed: list[str], known: Known) -> tuple[Periods | None, Batches]:
    time, ledger = job.settings.time_column, known.ledger
    if time is None:
        return None, by_addition(job, keyed, ledger, known.keys, known.unseen)
    periods = (
        Periods(str(time), ledger.width)
        if ledger
        else Periods.of(job.source, job.executor, str(time))
    )
    return periods, by_period(job, periods, keyed)


def _earlier(
    job: Job, batches: Batches, known: Known, periods: Periods | None
) -> dict[float, Batch]:
    """The ledger's batches, or else those that the current version has seen, or else all."""
    if known.ledger is not None:
        return {batch.position: batch for batch in known.ledger.batches}
    last = math.inf if periods else 1.0
    if periods and known.unseen:
        positions = _positions(job, batches.locate, periods)
        seen = np.concatenate(
            [
                np.unique(at[~known.unseen.reader(start, start + len(at))()], return_counts=True)
                for start, at in positions
            ],
            axis=1,
        )
        mostly = (
            at for at, rows in batches.rows.items() if seen[1, seen[0] == at].sum() > rows / 2
        )
        last = max((at for at in mostly if at != NO_TIME), default=math.inf)
    return {
        position: Batch(position=position, rows=batches.rows[position], digest=digest)
        for position, digest in batches.digests.items()
        if position <= last or position == NO_TIME
    }


def _rewritten(batches: Batches, earlier: Mapping[float, Batch], periods: Periods | None) -> bool:
    """Whether most of the rows that were known to be sound have changed."""
    sound = [batch for batch in earlier.values() if not batch.fault]
    if periods is None:
        kept = sum(batches.rows.get(batch.position, 0) for batch in sound)
    else:
        kept = sum(
            batch.rows for batch in sound if batches.digests.get(batch.position) == batch.digest
        )
    return kept < sum(batch.rows for batch in sound) / 2


def _table_faults(
    table: Figures,
    ledger: Ledger | None,
    batches: Batches,
    periods: Periods | None,
    window: float | None,
    rewritten: bool,
    target: str | None,
) -> list[Fault]:
    """Faults of the source as a whole. No rows can be left out for them."""
    if ledger is None:
        return []
    faults, sound = [], [batch for batch in ledger.batches if not batch.fault]
    since = -math.inf
    if periods and window:  # Rows from before the window may be deleted freely.
        newest = max(
            (batch.position for batch in sound if batch.position != NO_TIME), default=since
        )
        since = newest - window / (periods.width or 1)
    before = sum(batch.rows for batch in sound if batch.position > since)
    now = sum(batches.rows[position] for position in batches.digests if position > since)
    if now < _LEAST_KEPT * before:
        faults.append(Fault(text=f"every column has {now:,} rows, where it had {before:,}"))
    if rewritten:
        faults += checks.content_faults(table, [ledger.table], target)
        if table.level and ledger.table.level:
            ratio = table.level / ledger.table.level
            if abs(math.log(ratio)) > math.log(checks.LEVEL_FACTOR):
                faults.append(checks.level_fault(target, ratio))
    return faults[:1]


def _no_time_fault(job: Job, batches: Batches, earlier: Mapping[float, Batch]) -> Fault | None:
    """Rows with no time are a fault when they come in bulk to a source that had few."""
    usual = float(np.median([rows for at, rows in batches.rows.items() if at != NO_TIME]))
    before = earlier.get(NO_TIME)
    added = batches.rows[NO_TIME] - (before.rows if before and not before.fault else 0)
    if added < usual / 2 or added < batches.rows[NO_TIME] / 2:
        return None
    return Fault(column=str(job.settings.time_column), text="is missing")


def _lasting(
    faults: Mapping[float, Fault | None], due: list[float], after: int | None
) -> list[float]:
    """The newest batches, if enough of them in a row have a fault that may be a real change."""
    newest = max((position for position in due if position != NO_TIME), default=None)
    if newest is None or after is None:
        return []
    positions, streak = sorted(at for at in faults if at <= newest), list[float]()
    step = float(np.median(np.diff(positions))) if len(positions) > 1 else 1.0
    for position in reversed(positions):
        fault = faults[position]
        if not (fault and fault.may_last) or (streak and streak[0] - position > 4 * step):
            break
        streak.insert(0, position)
    confirmed = not set(streak) <= set(due) or len(streak) >= _OWN_HISTORY * after
    return streak if len(streak) >= after and confirmed else []


def _flag(job: Job, locate: Locate, positions: list[float], periods: Periods | None) -> Bits:
    flags = Bits(job.source.rows)
    for start, found in _positions(job, locate, periods):
        flags.put(start + np.arange(len(found)), np.isin(found, positions))
    return flags


def _positions(job: Job, locate: Locate, periods: Periods | None) -> Iterator[tuple[int, Array]]:
    column = periods.column if periods else job.roles.inputs[0]
    return job.executor.scan(job.source, [column], functools.partial(_located, locate))


def _located(locate: Locate, table: pa.Table, start: int) -> tuple[int, Array]:
    return start, locate(table, start)
