"""Checks on how the columns of a batch go together, and on the names of its categories.

They rest on a small additive model of the older sound batches, so they need no fitted version.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.optimize import linear_sum_assignment
from scipy.stats import rankdata

from itl_dist._util.records import Array
from itl_dist.data.columns import MAX_CODES, days, kind_of, numbers, texts
from itl_dist.storage.registry.layout import Fault
from itl_dist.training.sampling.input_changes import FEWEST_REFERENCES, target_numbers
from itl_dist.workflows.retrain.data_checks.faults import agreement_fault

_BINS, _SWEEPS = 16, 3
_RECENT_BATCHES = 40
_FEWEST_RANKED, _FEWEST_RENAMED = 10, 3
_MOST_SWAPPED, _MOST_COMPARED = 1000, 10
"""Swaps are looked for among so many labels at most, and in so many of the numeric inputs."""


@dataclass
class Relations:
    """A ``sample`` of batches, each row's position, and the ascending ``sound`` positions."""

    sample: pa.Table
    positions: Array
    sound: Sequence[float]
    inputs: Sequence[str]
    target: str | None

    def __post_init__(self) -> None:
        self._y = target_numbers(self.sample, self.target)
        self._recent = self.sound[-_RECENT_BATCHES:]
        # The newest sound batches stay out of the model, to show how well it does on new ones.
        self._unseen = self.sound[-min(_RECENT_BATCHES, len(self.sound) // 2 or 1) :]
        self._fitted = np.isin(self.positions, self.sound[: -len(self._unseen)])
        self._fitted &= ~np.isnan(self._y)
        self._labels: dict[str, Array] = {}
        self._numbers: dict[str, Array] = {}
        self._usual: dict[tuple[str, str | None], tuple[Array, Array]] = {}
        self._codes = {name: self._encode(name) for name in self.inputs}

    def faults(self, position: float) -> Iterator[Fault]:
        """Renamed or swapped categories, and targets that no longer follow the inputs."""
        if renamed := next(filter(None, (self._renamed(n, position) for n in self._labels)), None):
            yield renamed
            return
        swapped = next(filter(None, (self._swapped(name, position) for name in self._labels)), None)
        found = self._agreement(position)
        if found and (lost := agreement_fault(self.target, found, self._usual_agreements)):
            cause = f", as if column {swapped.column!r} had swapped values" if swapped else ""
            yield Fault(column=lost.column, text=lost.text + cause)
        elif swapped:
            yield swapped

    def _encode(self, name: str) -> Array:
        """A code from 1 for each label, hour of the day or bin of numbers, and 0 if missing."""
        values = self.sample[name]
        if (kind := kind_of(name, values.type)) == "timestamp":
            return np.nan_to_num(days(values, f"column {name!r}") % 1 * 24 + 1).astype(np.intp)
        if kind == "category":
            codes, self._labels[name] = pd.factorize(texts(values).to_numpy())
            return np.asarray(codes + 1)
        x = self._numbers[name] = numbers(values, f"column {name!r}")
        known = np.sort(x[self._fitted & ~np.isnan(x)])
        edges = np.unique(known[:: len(known) // _BINS + 1])
        return np.where(np.isnan(x), 0, 1 + np.searchsorted(edges, x))

    def _rows(self, position: float) -> slice:
        return slice(*np.searchsorted(self.positions, [position, np.nextafter(position, np.inf)]))

    @cached_property
    def _model(self) -> tuple[Array, dict[str, Array]]:
        """Each row's answer, and each code's effect, by backfitting.

        A line in each number comes first, so that the answers go on past the usual values.
        """
        effects = {name: np.zeros(codes.max() + 1) for name, codes in self._codes.items()}
        answers, fitted = np.zeros(len(self._y)), self._fitted
        if not fitted.any():
            return answers, effects
        y = self._y[fitted]
        residuals = _clipped(y) - _clipped(y).mean()
        for x in self._numbers.values():
            if (known := fitted & ~np.isnan(x)).any() and np.ptp(inner := _clipped(x[known])) > 0:
                centered, rows = inner - inner.mean(), known[fitted]
                slope = centered @ residuals[rows] / (centered @ centered)
                residuals[rows] -= slope * centered
                answers += slope * np.nan_to_num(x - inner.mean())
        for name in list(effects) * _SWEEPS:
            codes, effect = self._codes[name][fitted], effects[name]
            residuals += effect[codes]
            sums, counts = (np.bincount(codes, w, len(effect)) for w in (residuals, None))
            effect[:] = sums / (counts + 1)
            residuals -= effect[codes]
        return sum((effects[name][codes] for name, codes in self._codes.items()), answers), effects

    def _agreement(self, position: float) -> tuple[float, int] | None:
        """The rank correlation of a batch's answers with its targets, and the rows behind it."""
        rows = self._rows(position)
        known = ~np.isnan(self._y[rows])
        answers, y = self._model[0][rows][known], self._y[rows][known]
        if len(y) < _FEWEST_RANKED or np.ptp(answers) == 0 or np.ptp(y) == 0:
            return None
        return float(np.corrcoef(rankdata(answers), rankdata(y))[0, 1]), len(y)

    @cached_property
    def _usual_agreements(self) -> list[float]:
        return [found[0] for found in map(self._agreement, self._unseen) if found]

    def _counts(self, name: str, position: float, weights: Array | None = None) -> Array:
        """How often each label occurs in a batch, or the sum of its rows' ``weights``."""
        codes = self._codes[name][self._rows(position)]
        return np.bincount(codes, weights, len(self._labels[name]) + 1)[1:]

    def _renamed(self, name: str, position: float) -> Fault | None:
        """Whether new labels have taken the place of some that all recent batches had.

        New labels alone, such as a shop that opens, are no fault. Nor is it if labels often turn
        over, as identifiers do, or if a batch has only one, such as the name of its month.
        """
        if len(self._labels[name]) > MAX_CODES:
            return None
        before = np.array([self._counts(name, at) for at in self._recent])
        present, counts = before > 0, self._counts(name, position)
        labels = min(np.median(present.sum(axis=1)), np.count_nonzero(counts))
        if len(before) < FEWEST_REFERENCES or labels < 2:
            return None
        first_seen = (before * (present.cumsum(axis=0) == 1)).sum(axis=1)
        usual = first_seen[len(before) // 2 :].sum() / max(before[len(before) // 2 :].sum(), 1)
        known = np.bincount(self._codes[name], np.isin(self.positions, self.sound))[1:] > 0
        expected = before.sum(axis=0) / before.sum() * counts.sum()
        gained, lost = counts * ~known, expected * (counts == 0)
        steady = lost * (present.mean(axis=0) >= 0.9)
        # Where no label is in every batch, most of the rows must have a new one.
        replaced = gained.sum() if gained.sum() > 0.9 * counts.sum() else steady.sum()
        if min(gained.sum(), replaced) < _FEWEST_RENAMED + 3 * usual * counts.sum():
            return None
        new, old = self._labels[name][[gained.argmax(), lost.argmax()]]
        text = f"has new values such as {new[:80]!r}, and lacks usual ones such as {old[:80]!r}"
        return Fault(column=name, text=text, may_last=True)

    def _swapped(self, name: str, position: float) -> Fault | None:
        """Whether some labels have each other's targets, or values of a numeric input."""
        if len(self._labels[name]) > _MOST_SWAPPED:
            return None
        counts = self._counts(name, position)
        sizes = np.mean([self._counts(name, at) for at in self._recent], axis=0)
        for column in [None, *list(self._numbers)[:_MOST_COMPARED]]:
            usual, noise = self._usual_means(name, column)
            noise = noise * np.sqrt(np.maximum(sizes / np.maximum(counts, 1), 1))
            # Many inputs are tried, and each has its unusual days, so they must show it clearly.
            noise *= 1 if column is None else 2
            if pair := _swapped_pair(self._label_means(name, column, position), usual, noise):
                label, other = (text[:80] for text in self._labels[name][pair])
                what = "targets" if column is None else f"values in {column!r}"
                text = f"has swapped values: {label!r} has the {what} of {other!r}"
                return Fault(column=name, text=text, may_last=True)
        return None

    def _usual_means(self, name: str, column: str | None) -> tuple[Array, Array]:
        """The mean and the standard deviation of each common label's means in recent batches."""
        if (name, column) not in self._usual:
            before = pd.DataFrame([self._label_means(name, column, at) for at in self._recent])
            usual = before.mean().where(before.count() >= 2 * FEWEST_REFERENCES)
            # An input such as a shop's area never varies, and a small change in it is no swap.
            self._usual[name, column] = (
                usual.to_numpy(),
                np.fmax(before.std().to_numpy(), usual.std() / 10),
            )
        return self._usual[name, column]

    def _label_means(self, name: str, column: str | None, position: float) -> Array:
        """Each label's mean of an input, or else of the target less what other inputs add."""
        rows, (answers, effects) = self._rows(position), self._model
        values = self._y[rows] - answers[rows] if column is None else self._numbers[column][rows]
        sums, counts = (
            self._counts(name, position, w) for w in (np.nan_to_num(values), ~np.isnan(values))
        )
        means = sums / np.where(counts > 0, counts, np.nan)
        # The batch's level is taken out. Each label counts once, so that a swap does not move it.
        means -= np.nansum(means) / max((counts > 0).sum(), 1)
        return np.asarray(means + effects[name][1:] if column is None else means)


def _swapped_pair(means: Array, usual: Array, noise: Array) -> list[int] | None:
    """A label and the one that it resembles, if a new order explains all that have moved."""
    moved = np.flatnonzero((noise > 0) & (np.abs(means - usual) > 3 * noise))
    # The squared error of each label that has moved, if it were another of those.
    errors = ((means[moved, None] - usual[moved]) / noise[moved]) ** 2
    rows, columns = linear_sum_assignment(errors)
    left, gain = errors[rows, columns], errors.diagonal() - errors[rows, columns]
    # Among many labels, some two are more likely to change places by chance.
    least = min(22 + 2 * len(usual), 200)
    if gain.sum() < least or left.mean() > 4 or left.sum() > 0.15 * errors.trace():
        return None
    return list(moved[[gain.argmax(), columns[gain.argmax()]]])


def _clipped(values: Array) -> Array:
    """The values with the highest and lowest 0.5% moved in, unless that leaves only one."""
    low, high = np.quantile(values, [0.005, 0.995])
    return values.clip(low, high) if low < high else values
