"""Which rows a run trains on, which it keeps for the gate, and which are new.

A row belongs to the gate when its key lies below a share of the keys' range. Each version
inherits its parent's rule, so these rows stay out of every fit however the data grows or moves.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import require, times_of
from itl_dist.data.keys import below, row_keys
from itl_dist.data.rows import Source
from itl_dist.data.sources.filters.narrowing import skip_old_groups
from itl_dist.storage.registry.layout import GateRule
from itl_dist.training.job import Job
from itl_dist.training.sampling.repeats import repeats_in
from itl_dist.training.sampling.weights import Weights
from itl_dist.training.warm import NEW_ROWS
from itl_dist.workflows.retrain.copies import Keyed, numbered
from itl_dist.workflows.retrain.counted import Divided, Divider
from itl_dist.workflows.retrain.row_masks import MaskedSource, RowFlags, RowMask

TRAINING_ROWS, GATE_ROWS = "__training_row__", "__gate_row__"
GATE_SIZE = 50_000
"""By default, the gate takes a tenth of the rows, but about this many at most."""

_LEFT_OUT = "__left_out_row__"
_IN_SCOPE = "__row_in_scope__"
_MASKS = TRAINING_ROWS, GATE_ROWS, NEW_ROWS, _IN_SCOPE
_SAMPLED_KEYS = 200_000
_FEWEST_GROUPS = 30
_MAX_SEEN_BYTES = 2**22


@dataclass(frozen=True)
class Split:
    """A job whose source has the masks of training, gate and new rows, with their ``counts``.

    ``comparable`` says that the current version, too, never saw the gate's rows.
    ``inherited`` says that none of its warm-start ancestors saw the rows that ``rule`` holds out.
    ``seen`` has a bit set for the key of each row, so a clear bit proves a later row new.
    """

    job: Job
    rule: GateRule
    seen: bytes
    comparable: bool
    inherited: bool
    counts: dict[str, int]

    def all_rows(self) -> Job:
        """The job, on the rows for training and for the gate together."""
        return self.select(RowMask((TRAINING_ROWS, GATE_ROWS)))

    def keeping(self, mask: str) -> Job:
        """The job, on the rows of one mask."""
        return self.select(RowMask((mask,)))

    def select(self, mask: RowMask) -> Job:
        """The job, on the rows that a `RowMask` keeps."""
        extra = (*self.job.roles.extra, *mask.columns)
        return replace(self.job, roles=replace(self.job.roles, extra=extra, keep=mask))


class Windowed(NamedTuple):
    """A ``job`` that skips the old row groups of ``whole``, and the latest time ``skipped``."""

    job: Job
    whole: Job
    skipped: float


@dataclass(frozen=True)
class Scope:
    """The rows of a job whose time is after ``since``, or all of them, less any left out."""

    job: Job
    since: float | None = None

    @classmethod
    def of(cls, job: Job, window: float | None, left_out: RowFlags | None = None) -> "Scope":
        """The rows that are not ``left_out``, within ``window`` of the newest of them."""
        if left_out is not None:
            fingerprint = f"{job.source.fingerprint} less {left_out.count()} rows"
            job = replace(job, source=MaskedSource(job.source, {_LEFT_OUT: left_out}, fingerprint))
        if window is None:
            return cls(job)
        time = str(job.settings.time_column)
        read = [time, *cls(job)._flag_columns]
        newest = max(job.executor.scan(job.source, read, functools.partial(_newest, time)))
        if newest == -np.inf:
            raise InputError(f"the time column {time!r} is empty, so there is no window")
        return cls(job, newest - window)

    @property
    def _flag_columns(self) -> list[str]:
        return [_LEFT_OUT] if _LEFT_OUT in self.job.source.columns else []

    def blocks(self, columns: list[str]) -> Iterator[Keyed]:
        """For each block, the rows in scope and their keys."""
        time = None if self.since is None else str(self.job.settings.time_column)
        read = list(dict.fromkeys([*columns, time] if time else columns))
        keys_of_block = functools.partial(_keys, columns, time, self.since)
        for start, inside, keys in self.job.executor.scan(
            self.job.source, read + self._flag_columns, keys_of_block
        ):
            yield start + np.flatnonzero(inside), keys

    def keys(self, rule: GateRule) -> Iterator[Keyed]:
        """For each block, the rows in scope and their keys under a rule."""
        blocks = self.blocks(rule.columns)
        return numbered(blocks, self.job.source.rows) if rule.count_copies else blocks

    def count_keys(self, columns: list[str]) -> tuple[int, float, int]:
        """The rows in scope, about how many distinct keys they have, and the most copies."""
        share = min(1.0, _SAMPLED_KEYS / self.job.source.rows)
        rows, sampled, copies = 0, [], 0
        for _, keys in self.blocks(columns):
            distinct, counts = np.unique(keys, return_counts=True)
            rows += len(keys)
            sampled.append(distinct[below(distinct, share)])
            copies += counts.max(initial=1) - 1
        return rows, len(np.unique(np.concatenate(sampled))) / share, copies + 1


def check_trainable(job: Job) -> None:
    """Refuse a source that lacks rows, inputs, or a column that the job names."""
    require(job.source.columns, job.roles.columns)
    if job.source.rows == 0:
        raise InputError("the data has no rows")
    if not job.roles.inputs:
        raise InputError("no input column is left to learn from")


def split(
    scope: Scope, fraction: float | None, earlier: GateRule | None, seen: bytes | None
) -> Split:
    """Build the row masks. ``earlier`` and ``seen`` are the current version's, if there is one."""
    job = scope.job
    if earlier is not None and not set(earlier.columns) <= set(job.source.columns):
        earlier = None
    total, rule, inherited = _choose_rule(scope, fraction, earlier)
    # With eight bits a row, about one new row in eight is mistaken for an old one.
    bits = np.zeros(8 * min(total + 1024, _MAX_SEEN_BYTES), bool)
    masks = {name: RowFlags(job.source.rows) for name in _MASKS}
    training, gate, new, in_scope = masks.values()
    for rows, keys in scope.keys(rule):
        bits[keys % np.uint64(len(bits))] = True
        held_out = below(keys, rule.share)
        in_scope.put(rows, True)
        training.put(rows, ~held_out)
        gate.put(rows, held_out)
        new.put(rows, unseen(keys, seen if inherited else None))
    if earlier is not None and not inherited:
        # For this one fit, both rules' rows are left out, and the gate uses the earlier rule's.
        for rows, keys in scope.keys(earlier):
            held_out = below(keys, earlier.share)
            training.put(rows[held_out], False)
            gate.put(rows, held_out)
            new.put(rows, unseen(keys, seen))
    counts = {name: mask.count() for name, mask in masks.items()}
    if counts[TRAINING_ROWS] == 0:
        raise InputError("the data has too few distinct rows to train on some and judge on others")
    fingerprint = repr((job.source.fingerprint, scope.since, rule, earlier, counts))
    masked = replace(job, source=MaskedSource(job.source, masks, fingerprint))
    found = Split(masked, rule, np.packbits(bits).tobytes(), earlier is not None, inherited, counts)
    return found if job.settings.group_column is not None else _by_observation(found)


def _by_observation(by_row: Split) -> Split:
    """If the weights are counts, the split in which the gate has a share of every row's count."""
    job = by_row.select(RowMask((_IN_SCOPE,)))
    if (weights := Weights.of(job)) is None or weights.unit is None:
        return by_row
    masks = TRAINING_ROWS, GATE_ROWS
    divider = Divider(job.roles, job.task, weights.unit, by_row.rule.share, masks)
    counts = by_row.counts | dict.fromkeys(masks, by_row.counts[_IN_SCOPE])
    divided = replace(by_row.job, source=Divided(job.source, divider))
    return replace(by_row, job=divided, counts=counts)


def _choose_rule(
    scope: Scope, fraction: float | None, earlier: GateRule | None
) -> tuple[int, GateRule, bool]:
    """The number of rows in scope, the rule, and whether it holds out only what ``earlier`` did."""
    roles = scope.job.roles
    choices = [sorted(roles.inputs)]
    if earlier and not earlier.count_copies and earlier.columns != choices[0]:
        choices.insert(0, earlier.columns)
    if groups := _group_columns(scope.job, earlier):
        choices.insert(0, groups)
    for columns in choices:
        rows, distinct, copies = scope.count_keys(columns)
        if columns == groups:
            usable = distinct >= _FEWEST_GROUPS
        else:
            usable = rows <= 3 * distinct and copies <= max(20, 0.02 * rows)
        if usable:
            break
    else:
        # Where inputs repeat a lot, holding out all the copies would hide whole cases from the
        # fit. They are separate observations, and a share of each one's copies is held out.
        columns = sorted(
            name for name in (*roles.inputs, *roles.target_names, roles.weight) if name
        )
    share = fraction or min(0.2, max(0.1, 200 / rows), GATE_SIZE / rows)
    rule = GateRule(columns=columns, count_copies=not usable, share=share)
    if earlier is None or (earlier.columns, earlier.count_copies) != (columns, not usable):
        return rows, rule, False
    if share > earlier.share * (1 if fraction else 2):
        return rows, rule, False
    return rows, rule.model_copy(update={"share": min(share, earlier.share)}), True


def _group_columns(job: Job, earlier: GateRule | None) -> list[str]:
    """The columns in which rows that belong together are equal, found as a fit finds them."""
    if job.settings.group_column is not None:
        return [str(job.settings.group_column)]
    if job.settings.time_column is not None:
        return []
    found = list(repeats_in(job))
    # Keep an earlier rule that already holds such rows together, as a new one forces a cold fit.
    if found and earlier and not earlier.count_copies and {*earlier.columns} <= {*found}:
        return earlier.columns
    return found


def unseen(keys: Array, seen: bytes | None) -> Array:
    """Which keys are certainly not among those of a version's bitmap."""
    if not seen:
        return np.zeros(len(keys), bool)
    place = keys % np.uint64(8 * len(seen))
    return np.asarray((np.frombuffer(seen, np.uint8)[place >> 3] >> (7 - (place & 7))) & 1 == 0)


def skip_before_window(job: Job, window: float | None) -> Windowed:
    """Leave out the row groups that lie wholly before the window."""
    time = str(job.settings.time_column)
    if window is None or time not in job.source.columns:
        return Windowed(job, job, -np.inf)

    def newest(source: Source) -> float:
        return max(job.executor.scan(source, [time], functools.partial(_newest, time)))

    source, skipped = skip_old_groups(job.source, time, window, newest)
    return Windowed(replace(job, source=source), job, skipped)


def _newest(time: str, table: pa.Table, start: int) -> float:
    return float(np.fmax.reduce(times_of(table, time)[_kept(table)], initial=-np.inf))


def _keys(
    columns: list[str], time: str | None, since: float | None, table: pa.Table, start: int
) -> tuple[int, Array, Array]:
    inside = _kept(table)
    if time is not None and since is not None:
        inside &= times_of(table, time) > since
    return start, inside, row_keys(table if inside.all() else table.filter(inside), columns)


def _kept(table: pa.Table) -> Array:
    if _LEFT_OUT not in table.column_names:
        return np.ones(len(table), bool)
    return np.asarray(~table[_LEFT_OUT].to_numpy())
