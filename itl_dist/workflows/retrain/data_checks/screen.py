"""Decide which batches a run may learn from, and keep the ledger that the next run starts from."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from itl_dist._util.records import Array
from itl_dist.storage.registry.layout import Batch, DataChecks, Fault, Figures, Ledger
from itl_dist.training.job import Job
from itl_dist.training.sampling.input_changes import LEVEL_FACTOR, InputProfiles
from itl_dist.training.sampling.periods import NO_TIME, Periods
from itl_dist.training.sampling.spoiled_periods import find_spoiled_periods, first_dates
from itl_dist.training.sampling.survey import survey
from itl_dist.workflows.config.policy import Gate
from itl_dist.workflows.retrain.data_checks import samples
from itl_dist.workflows.retrain.data_checks.batches import (
    MAX_REFERENCES,
    Batches,
    Locate,
    by_addition,
    by_period,
)
from itl_dist.workflows.retrain.data_checks.faults import (
    LASTING_FACTOR,
    content_faults,
    input_fault,
    level_fault,
)
from itl_dist.workflows.retrain.data_checks.inspection import Inspection
from itl_dist.workflows.retrain.data_checks.relations import Relations
from itl_dist.workflows.retrain.drift import schema_of
from itl_dist.workflows.retrain.row_masks import RowFlags

_LEAST_KEPT = 0.6
"""A source with a smaller share of the rows that it had has lost rows."""
_SINGLE_RUN_FACTOR = 8
"""One run alone accepts a change that has lasted this many times ``gate.accept_after``."""
_FIRST_CHECKED = 14
"""With no ledger, this many of the newest periods are checked, or a quarter if that is fewer."""


@dataclass(frozen=True)
class Screening:
    """The ``outcome`` of the checks, the next ledger, and a flag on each row to leave out.

    ``references`` counts the sound batches that new ones were compared with, if any were new.
    """

    outcome: DataChecks
    ledger: Ledger
    keys: bytes
    periods: Periods | None
    left_out: RowFlags | None = None
    references: int | None = None
    notes: list[str] = field(default_factory=list)


def screen(
    job: Job,
    gate: Gate,
    window: float | None,
    stored: tuple[Ledger, bytes] | None,
    skipped: float = -math.inf,
    by_input: bool = False,
) -> Screening:
    """Check the batches that are new or have changed since the ``stored`` ledger and its keys.

    With none stored, the newest batches are checked, and those that fail hold nothing, since
    they may be old. The job's source may lack rows whose time is ``skipped`` or earlier.
    ``by_input`` says that the time column is any input with dates, so neither its values nor
    the count of rows a day can be at fault.
    """
    job = _without_censored_target(job)
    (ledger, keys), columns, target = stored or (None, b""), job.roles.columns, job.roles.target
    # Rows keep their keys when an input is added or dropped, while the files have the old ones.
    keyed = ledger.columns if ledger and set(ledger.columns) <= set(job.source.columns) else columns
    by_date = _screen_by_date(job, gate) if ledger is None else None
    periods, batches = _cut(job, keyed, ledger, keys, by_date.left_out if by_date else None)
    recorded = ledger.batches if ledger else _first_entries(job, gate, batches, by_date)
    earlier = {batch.position: batch for batch in recorded}
    # Add one period, since days are counted on the column's clock, and ``skipped`` in UTC.
    last_skipped = skipped / (periods.width or 1) + 1 if periods else -math.inf
    rewritten = _rewritten(
        batches, {at: earlier[at] for at in earlier if at > last_skipped}, periods
    )
    to_check = [
        at
        for at in sorted(batches.digests)
        if at > last_skipped and _needs_check(batches.digests[at], earlier.get(at), rewritten)
    ]
    faults = {
        at: earlier[at].fault for at in batches.digests if at in earlier and at not in to_check
    }
    sound = [at for at in sorted(faults) if not faults[at] and last_skipped < at != NO_TIME]
    if periods is None:
        sound = [] if rewritten else list(batches.slices)
    sound = sound[-MAX_REFERENCES:] if to_check else []

    drawn, positions, whole = samples.draw(
        job, batches, columns, [*sound, *to_check] if sound else []
    )
    spans = zip(*np.unique(positions, return_index=True, return_counts=True), strict=True)
    figures = {
        float(at): samples.measure(drawn.slice(*span), batches.rows[at], job) for at, *span in spans
    }
    name = periods.name if periods else "batch {:g}".format
    faults |= dict.fromkeys(to_check)
    if references := [position for position in sound if position in figures]:
        counter = periods.column if periods and periods.width else None
        inputs = [name for name in job.roles.inputs if name != counter]
        # With no time column, the one new batch follows the last slice, which is at -1.
        places = positions if periods else np.minimum(positions, 0)
        profiles = InputProfiles.of(drawn, places, inputs, target)
        relations = Relations(drawn, positions, tuple(references), inputs, target)
        inspection = Inspection(
            figures, profiles, relations, references, earlier, batches.partial, periods, target
        )
        dated = [position for position in to_check if position in figures and position != NO_TIME]
        faults |= inspection.run(dated, lambda position: gate.accepts(name(position)))
        if NO_TIME in to_check:
            faults[NO_TIME] = _no_time_fault(job, batches, earlier)
    if by_input:
        unchecked = None, job.settings.time_column
        faults = {at: f if f and f.column not in unchecked else None for at, f in faults.items()}
    lasting = _lasting(faults, to_check, gate.accept_after, ledger is None)
    found = {
        position: fault.model_copy(update={"batch": name(position), "rows": batches.rows[position]})
        for position, fault in sorted(faults.items())
        if fault and position not in lasting and not gate.accepts(name(position))
    }

    table = samples.measure(whole, job.source.rows, job)
    overall = _table_faults(table, ledger, batches, periods, window, rewritten, target)
    holding = [position for position in found if ledger and position in to_check]
    times = [position for position in batches.digests if position not in (*found, NO_TIME)]
    return Screening(
        outcome=DataChecks(
            faults=[*overall, *(found[position] for position in holding)],
            left_out=[fault for position, fault in found.items() if position not in holding],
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
        left_out=_flag_rows(job, batches.locate, list(found), periods) if found else None,
        references=len(sound) if to_check else None,
        notes=[
            f"the change from {name(at)} on has lasted, and is taken as real" for at in lasting[:1]
        ],
    )


def _needs_check(digest: int, before: Batch | None, rewritten: bool) -> bool:
    """Whether a batch needs checking. In a rewritten source, those that were sound do not."""
    return before is None or (before.digest != digest and (bool(before.fault) or not rewritten))


def _screen_by_date(job: Job, gate: Gate) -> Screening | None:
    """With no time column, the first input that holds dates shows which rows are the newest."""
    if job.settings.time_column is not None or not gate.check_data:
        return None
    schema = next(job.executor.scan(job.source, job.roles.columns, schema_of))
    if (dates := first_dates(job.roles.inputs, schema)) is None:
        return None
    job = replace(job, settings=replace(job.settings, time_column=dates))
    return screen(job, gate.model_copy(update={"accept": []}), None, None, by_input=True)


def _first_entries(
    job: Job, gate: Gate, batches: Batches, by_date: Screening | None
) -> list[Batch]:
    """What stands in for a ledger: all but the newest periods, checked as a plain fit would."""
    faults = {}
    if by_date and by_date.outcome.left_out:
        fault = by_date.outcome.left_out[-1]
        faults[2.0] = fault.model_copy(update={"text": f"{fault.text}, on {fault.batch}"})
    if job.settings.time_column is None or not gate.check_data:
        return _entries(batches, {}, faults)
    if spoiled := find_spoiled_periods(job, survey(job, 0)):
        for name, changes in spoiled.changes.items():
            faults |= {at: input_fault(name, change) for at, change in changes.items()}
    dated = sorted(position for position in batches.digests if position != NO_TIME)
    newest = dated[len(dated) - min(_FIRST_CHECKED, len(dated) // 4) :]
    return [batch for batch in _entries(batches, {}, faults) if batch.position not in newest]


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


def _cut(
    job: Job, keyed: list[str], ledger: Ledger | None, keys: bytes, apart: RowFlags | None
) -> tuple[Periods | None, Batches]:
    time = job.settings.time_column
    if time is None:
        return None, by_addition(job, keyed, ledger, keys, apart)
    periods = (
        Periods(str(time), ledger.width)
        if ledger
        else Periods.of(job.source, job.executor, str(time))
    )
    return periods, by_period(job, periods, keyed)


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
        faults += content_faults(table, [ledger.table], target)
        if table.level and ledger.table.level:
            ratio = table.level / ledger.table.level
            if abs(math.log(ratio)) > math.log(LEVEL_FACTOR):
                faults.append(level_fault(target, ratio))
        for name, size in table.sizes.items():
            ratio = size / ledger.table.sizes.get(name, size)
            if abs(math.log(ratio)) > math.log(LASTING_FACTOR):
                faults.append(level_fault(name, ratio))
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
    faults: Mapping[float, Fault | None], to_check: list[float], after: int | None, first_run: bool
) -> list[float]:
    """The newest batches, if enough of them in a row have a fault that may be a real change."""
    newest = max((position for position in to_check if position != NO_TIME), default=None)
    if newest is None or after is None:
        return []
    positions, streak = sorted(at for at in faults if at <= newest), list[float]()
    step = float(np.median(np.diff(positions))) if len(positions) > 1 else 1.0
    for position in reversed(positions):
        fault = faults[position]
        if not (fault and fault.may_last) or (streak and streak[0] - position > 4 * step):
            break
        streak.insert(0, position)
    confirmed = not set(streak) <= set(to_check) or len(streak) >= _SINGLE_RUN_FACTOR * after
    return streak if len(streak) >= after and (confirmed or first_run) else []


def _flag_rows(
    job: Job, locate: Locate, positions: list[float], periods: Periods | None
) -> RowFlags:
    flags = RowFlags(job.source.rows)
    column = periods.column if periods else job.roles.inputs[0]
    for start, found in job.executor.scan(
        job.source, [column], functools.partial(_located, locate)
    ):
        flags.put(start + np.arange(len(found)), np.isin(found, positions))
    return flags


def _located(locate: Locate, table: pa.Table, start: int) -> tuple[int, Array]:
    return start, locate(table, start)


def _without_censored_target(job: Job) -> Job:
    """New rows have had little time, so their targets are short and open, and old ones' grow."""
    if not (flags := job.task.label_columns):
        return job
    extra = tuple(name for name in job.roles.extra if name not in flags)
    return replace(job, roles=replace(job.roles, target=None, extra=extra))
