"""Interventional Shapley values of a model's input columns.

For a row x and background rows b, a set S of columns is worth the weighted mean over b of
f(x on S, b elsewhere). A column's value is what it adds on joining, averaged over all orders of the
columns. The gains along any one order add up to f(x) - f(b), so sampled values add up exactly too.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.inference.representatives import representatives
from itl_dist.model.fitted import Model

MAX_BACKGROUND_ROWS = 1000
"""So many representatives stand for a larger background."""
ORDERS = 2
"""Orders sampled for each background row: one, and its reverse."""
MAX_ORDERS = 1000
MAX_COLUMNS = 500
_ALWAYS_EXACT = 6
"""With this few columns, every set is evaluated."""
_REPEAT_EVERY = 4
"""One background row in this many gets one more pair of orders, which measures the error."""
_BATCH_ANSWERS = 2**16
_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Explainer:
    """Shapley values of ``function``, where ``owners`` gives the column of each encoded field.

    The ``shares`` of the ``background`` rows add up to 1.
    """

    function: Callable[[Array], Array]
    background: Array
    shares: Array
    owners: Array
    orders: int

    @classmethod
    def of(
        cls, model: Model, function: Callable[[Array], Array], given: Rows | None, orders: int
    ) -> "Explainer":
        """An explainer against the given rows, or else the model's background."""
        names, background, shares = model.encoder.names, model.background, model.background_shares
        if given is not None:
            background, shares = representatives(given, [function], MAX_BACKGROUND_ROWS)
        if background is None:
            raise InputError(
                "this model was stored without background rows: give some typical rows as "
                "background (--background), or fit it again"
            )
        if not isinstance(orders, numbers.Integral) or orders % 2 or not 2 <= orders <= MAX_ORDERS:
            raise InputError(
                f"n_permutations must be an even number from 2 to {MAX_ORDERS:,}, not {orders!r}"
            )
        if len(names) > MAX_COLUMNS:
            raise InputError(f"the model has {len(names):,} inputs; explain takes {MAX_COLUMNS}")
        owners = np.array([names.index(field.column) for field in model.encoder.fields])
        if shares is None:
            shares = np.full(len(background), 1 / len(background))
        return cls(function, background, shares, owners, int(orders))

    @property
    def exact(self) -> bool:
        """Whether every set is evaluated, which it is whenever sampling would cost as much."""
        return self._columns <= _ALWAYS_EXACT or 2**self._columns <= self.orders * self._columns

    def __call__(self, X: Array, threads: int = 1) -> tuple[Array, Array]:
        """The base and the values (n, 1 + columns), and the values' sampling variances."""
        sets = 2**self._columns if self.exact else self.orders * self._columns
        step = max(_BATCH_ANSWERS // (sets * len(self.background)), 1)
        batches = [X[start : start + step] for start in range(0, len(X), step)]
        compute, none = self._exact if self.exact else self._sampled, np.empty((0, self._columns))
        parts = [(none, none), *ordered_map(compute, batches, threads)]
        values, variances = map(np.vstack, zip(*parts, strict=True))
        return np.c_[np.full(len(X), (self._at_background * self.shares).sum()), values], variances

    @property
    def _columns(self) -> int:
        return int(self.owners[-1]) + 1

    @cached_property
    def _at_background(self) -> Array:
        return self.function(self.background)

    @cached_property
    def _paths(self) -> tuple[Array, Array]:
        """Each sampled order's background row (paths,) and each column's place (paths, columns).

        Odd orders reverse the even ones, and such a pair is exact for effects of one or two
        columns. The seed is fixed, so that a row's values do not depend on the other rows.
        """
        rows = np.arange(len(self.background))
        starts = np.r_[np.tile(rows, self.orders // 2), rows[::_REPEAT_EVERY]]
        ranks = np.random.default_rng(0).random((len(starts), self._columns)).argsort(axis=1)
        both = np.hstack([ranks, self._columns - 1 - ranks])
        return starts.repeat(2), both.reshape(-1, self._columns)

    def _exact(self, X: Array) -> tuple[Array, Array]:
        count, sets = self._columns, np.arange(2**self._columns)
        members = (sets[:, None] >> np.arange(count) & 1).astype(bool)
        each = self._mixed(X, self.background, len(sets), lambda _, chosen: members[chosen])
        worth, values = (each * self.shares[:, None]).sum(axis=1), np.empty((len(X), count))
        chances = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
        for column in range(count):
            without = sets[~members[:, column]]
            gains = worth[:, without + 2**column] - worth[:, without]
            values[:, column] = (gains * chances[members[without].sum(axis=1)]).sum(axis=1)
        return values, np.zeros_like(values)

    def _sampled(self, X: Array) -> tuple[Array, Array]:
        starts, ranks = self._paths

        def members(path: Array, step: Array) -> Array:
            return np.asarray(ranks[path] <= step[:, None])

        between = self._mixed(X, self.background[starts], self._columns - 1, members)
        ends = self._at_background[starts, None], self.function(X)[:, None, None]
        first, last = (np.broadcast_to(end, (len(X), len(starts), 1)) for end in ends)
        gains = np.take_along_axis(np.diff(between, prepend=first, append=last), ranks[None], 2)
        count = len(self.background) * self.orders // 2
        pairs, repeats = np.split((gains[:, ::2] + gains[:, 1::2]) / 2, [count], axis=1)
        weight = self.shares[starts[::2], None] * len(self.background)
        differences = (repeats - pairs[:, : len(self.background) : _REPEAT_EVERY]) * weight[count:]
        return (pairs * weight[:count]).mean(axis=1), (differences**2).mean(axis=1) / (2 * count)

    def _mixed(
        self, X: Array, others: Array, sets: int, members: Callable[[Array, Array], Array]
    ) -> Array:
        """f (n, others, sets) for rows that take ``members(other, set)`` from X."""
        shape = len(X), len(others), sets
        out = np.empty(math.prod(shape))
        for start in range(0, len(out), _CHUNK_ROWS):
            flat = np.arange(start, min(start + _CHUNK_ROWS, len(out)))
            row, other, chosen = np.unravel_index(flat, shape)
            mixed = np.where(members(other, chosen)[:, self.owners], X[row], others[other])
            # A column on which the two rows agree changes nothing, and needs no new answer.
            changed = np.r_[True, (mixed[1:] != mixed[:-1]).any(axis=1)]
            out[flat] = self.function(mixed[changed])[np.cumsum(changed) - 1]
        return out.reshape(shape)


def explanation_columns(model: Model) -> list[str]:
    """The base, under a name that no input has, and then the inputs."""
    base, names = "base", model.encoder.names
    while base in names:
        base += "_"
    return [base, *names]
