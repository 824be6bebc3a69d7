"""A column of very many values as two numbers: each value's effect, and how uncertain that is.

A coefficient for each value and level would be copied by every block and by the solver. Instead,
one pass adds up each value's weights n and weighted residuals s, and the kernel is given

    effect = s / (n + k),    shrinkage = k / (n + k),

the mean of a random effect and its remaining share of variance. Held-out rows choose k. A
training row is given the sums of the *other* training rows, so it stands as a new row will, and
the kernel learns how far to trust an effect and how wide to answer. A value that has many rows
keeps a code instead, and is learned as any category is.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itl_dist._util.hashing import uniform
from itl_dist._util.records import Array
from itl_dist.data.columns import texts
from itl_dist.data.counts import Counts
from itl_dist.data.dictionary import Dictionary
from itl_dist.data.encoder import Column, Encoder, ValueEffects
from itl_dist.data.privacy import storable
from itl_dist.data.rows import Rows, observed
from itl_dist.training.job import Job
from itl_dist.training.sampling.baseline import BASELINE_ROWS, Baseline
from itl_dist.training.sampling.rare_values import are_worth_storing, may_store_all
from itl_dist.training.sampling.reader import RowReader

MOST_CODED = 8191
"""A network embeds this many values. A column with no more keeps a code for each."""
CODED_ROWS = 64
"""From so many rows on, a value's own coefficients need little shrinking, and can show a shape."""
_HIDDEN_SHARE = 0.02
"""Training rows that are told nothing of their value, so that new values are always learned."""
_HIDDEN_SUBJECTS_SHARE = 0.5
"""The same where rows are held out by subject, so that new subjects matter as much as old ones."""
_JUDGING_SHARE = 0.1
"""Training rows that choose k, where no held-out row can."""
_PRIORS = np.geomspace(0.02, 2000, 34)
_ERRORS = 2.5
_UNIT = 2.0**-12


@dataclass(frozen=True)
class LeaveOneOut:
    """Gives the rows of a fit their effects, without their own targets or any held-out one.

    It reads the rows of a `_locating` ``encoder``, and keeps only the ``fields`` of the model's.
    By column, ``sums`` has each stored value's (n, s) over the training rows, and ``priors`` has k.
    """

    encoder: Encoder
    fields: Array
    baseline: Baseline
    sums: Mapping[str, Array]
    priors: Mapping[str, float]
    hidden_share: float
    seed: int

    def __call__(self, numbers: Array, rows: Rows, held: Array) -> Rows:
        """Rows of `encoder`, which have these numbers, as the kernel is to see them."""
        own, X = _terms(self.baseline, rows) * ~held[:, None], rows.X.copy()
        hidden = (uniform(numbers, self.seed + 1) < self.hidden_share) & ~held
        for name, sums in self.sums.items():
            field = _position_field(self.encoder, name)
            position, uncoded = rows.X[:, field].astype(np.intp), rows.X[:, field + 1, None]
            told = (position < len(sums)) & ~hidden
            others = (sums.take(position, 0, mode="clip") - own) * told[:, None]
            X[:, field : field + 2] = _summary(others, self.priors[name]) * uncoded + 0.0
        return replace(rows, X=X.take(self.fields, axis=1))


def learn_value_effects(
    job: Job, reader: RowReader, sample: pa.Table, counts: Mapping[str, Counts], held: Array
) -> tuple[Encoder, LeaveOneOut | None]:
    """The model's encoder, and if some column has very many values, how a fit's rows are read.

    ``held`` says which rows of the ``sample`` are held out.
    """
    encoder, seed, repeats = reader.encoder, reader.holdout.seed, reader.holdout.repeats
    many = [name for name in encoder.names if name in counts and _are_many(counts[name])]
    # Leaving one row out is no use if it has copies, and the category kernel reads only codes.
    subjects = any(_names_subjects(sample[name], held) for name in {*many} & {*repeats})
    copies = job.shares_targets or (repeats and not subjects)
    if not many or copies or not job.task.supervised or job.settings.kernel == "category":
        return encoder, None
    judging_share = _JUDGING_SHARE if subjects or not held.any() else 0.0
    located = _with(encoder, [_locating(name, counts[name].merged) for name in many])
    training = Rows.of(sample.filter(~held)[:BASELINE_ROWS], job.roles, located, reader.task)
    if np.ptp(observed(training.y)) == 0:
        return encoder, None
    baseline = Baseline.fit(_without_positions(located, training), located.fields, seed)
    columns, sums, priors = [], {}, {}
    block_sums = _BlockSums(replace(reader, encoder=located), baseline, many, judging_share)
    for name, found in _add_up(job, block_sums).items():
        column, merged = located.column(name), counts[name].merged
        if (prior := _best_prior(found[:, 0], found[:, 1 if judging_share else 2])) is None:
            columns.append(Column.of_categories(name, counts[name], merged[: _coded_count(merged)]))
            continue
        values, kept = column.known, merged[: len(column.known)]
        if not are_worth_storing(merged, 1 / (1 + prior)):
            kept = storable(merged)
            values = Dictionary.of(kept.values)
        found, rare_share = found[: len(kept)], 1 - kept.total / merged.total
        table = np.vstack([_summary(found.sum(axis=1), prior), [0, 1]], dtype=np.float32)
        table[: _coded_count(merged)] = 0
        columns.append(replace(column, rare_share=rare_share, effects=ValueEffects(values, table)))
        sums[name], priors[name] = found[:, 0] + found[:, 1], prior
    dropped = [_position_field(located, name) + k for name in {*many} - {*sums} for k in (0, 1)]
    fields = np.delete(np.arange(len(located.fields)), dropped)
    hidden = _HIDDEN_SUBJECTS_SHARE if subjects else _HIDDEN_SHARE
    others = LeaveOneOut(located, fields, baseline, sums, priors, hidden, seed)
    return _with(encoder, columns), others


def _are_many(counts: Counts) -> bool:
    return len(counts) > MOST_CODED and len(storable(counts.merged)) > MOST_CODED


def _names_subjects(values: pa.ChunkedArray, held: Array) -> bool:
    """Whether hardly any held-out row has a value that a training row has."""
    known = pc.is_in(texts(values.filter(held)), pc.unique(texts(values.filter(~held))))
    return bool(known.to_numpy().sum() <= 0.05 * len(known))


def _coded_count(merged: Counts) -> int:
    return int((merged.rows[:MOST_CODED] >= CODED_ROWS).sum())


def _locating(name: str, merged: Counts) -> Column:
    """A column whose last two fields are a value's position, and 1 unless the value has a code."""
    values, coded = merged if may_store_all(merged) else storable(merged), _coded_count(merged)
    positions = np.arange(len(values) + 1, dtype=np.float32)
    effects = ValueEffects(Dictionary.of(values.values), np.c_[positions, positions >= coded])
    categories = np.array(values.values[:coded], object)
    return Column(name, "category", categories, rare_share=1.0, effects=effects)


def _with(encoder: Encoder, columns: list[Column]) -> Encoder:
    named = {column.name: column for column in columns}
    return replace(encoder, columns=tuple(named.get(old.name, old) for old in encoder.columns))


def _position_field(located: Encoder, name: str) -> int:
    return int(located.positions([name])[0]) + 1


def _without_positions(located: Encoder, rows: Rows) -> Rows:
    X = rows.X.copy()
    X[
        :, [_position_field(located, column.name) for column in located.columns if column.effects]
    ] = 0
    return replace(rows, X=X)


def _terms(baseline: Baseline, rows: Rows) -> Array:
    """What each row adds to (n, s), rounded so that taking it from a sum leaves no trace of it."""
    terms = np.c_[rows.weight, rows.weight * baseline.residuals(rows)]
    return np.asarray(np.rint(terms / _UNIT) * _UNIT, np.float32)


def _summary(sums: Array, prior: float) -> Array:
    """The effect and the shrinkage (m, 2) for sums (n, s)."""
    weights = np.maximum(sums[:, 0], 0) + prior
    return np.asarray(np.c_[sums[:, 1] / weights, prior / weights])


@dataclass(frozen=True)
class _BlockSums:
    """Each value's (n, s) over most training rows, the judging ones and the held-out ones."""

    reader: RowReader
    baseline: Baseline
    names: list[str]
    judging_share: float

    def __call__(self, table: pa.Table, start: int) -> list[tuple[Array, Array]]:
        """For each column, the positions (m,) of the values with no code, and sums (m, 3, 2)."""
        encoder, parts, found = self.reader.encoder, [], []
        fields = [_position_field(encoder, name) for name in self.names]
        for numbers, rows, held in self.reader.slices(table, start):
            judging = uniform(numbers, self.reader.holdout.seed + 2) < self.judging_share
            sets = np.where(held, 2, judging)
            parts.append((rows.X[:, fields], sets, _terms(self.baseline, rows)))
        located, sets, terms = map(np.concatenate, zip(*parts, strict=True))
        for column, positions in zip(map(encoder.column, self.names), located.T, strict=True):
            coded = column.fields[0].categories - 1
            summed = (coded <= positions) & (positions < len(column.known))
            distinct, place = np.unique(positions[summed].astype(np.int32), return_inverse=True)
            cells = 3 * place + sets[summed]
            sums = [np.bincount(cells, term, 3 * len(distinct)) for term in terms[summed].T]
            found.append((distinct, np.stack(sums, 1, dtype=np.float32).reshape(-1, 3, 2)))
        return found


def _add_up(job: Job, block_sums: _BlockSums) -> dict[str, Array]:
    """By column, the sums (values, 3, 2) over all blocks."""
    columns = map(block_sums.reader.encoder.column, block_sums.names)
    sums = {column.name: np.zeros((len(column.known), 3, 2), np.float32) for column in columns}
    for block in job.executor.scan(job.source, job.roles.columns, block_sums):
        for total, (positions, found) in zip(sums.values(), block, strict=True):
            total[positions] += found
    return sums


def _best_prior(training: Array, judging: Array) -> float | None:
    """The k with the least squared error on the judging rows, or None if effects show no gain."""
    both = (training[:, 0] > 0) & (judging[:, 0] > 0)
    weight, total, asked, truth = np.c_[training[both], judging[both]].T.astype(np.float64)

    def error(prior: float) -> float:
        effects = total / (weight + prior)
        return float(effects @ (asked * effects - 2 * truth))

    prior = float(min(_PRIORS, key=error))
    agreements = truth * total / (weight + prior)
    return prior if agreements.sum() > _ERRORS * np.linalg.norm(agreements) else None
