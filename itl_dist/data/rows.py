"""Where rows come from, what their columns mean, and their encoded form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.records import Array
from itl_dist.data.columns import numbers, select
from itl_dist.data.encoder import Encoder


class Source(Protocol):
    """A frozen, ordered table that any process can read by row number."""

    @property
    def rows(self) -> int:
        """The number of rows."""

    @property
    def columns(self) -> list[str]:
        """The column names."""

    @property
    def fingerprint(self) -> str:
        """A digest that changes whenever the rows may have."""

    def reader(self, start: int, stop: int, columns: list[str]) -> Callable[[], pa.Table]:
        """A picklable function that reads these columns of rows ``start`` to ``stop``."""


class TargetReader(Protocol):
    """What rows need of a task: the meaning of the target column."""

    def present(self, target: pa.ChunkedArray, name: str) -> Array:
        """Which rows have a target."""

    def read(self, target: pa.ChunkedArray, name: str) -> Array:
        """The target as floats, NaN where it is missing."""

    def labels_of(self, table: pa.Table, name: str) -> Array:
        """The y of `Rows`, from a table that has the target and any columns that qualify it."""


@dataclass(frozen=True)
class Roles:
    """Which columns are inputs, target and weight. ``keep`` may leave some rows out.

    ``extra`` names the other columns to read, such as those that ``keep`` looks at. Of several
    targets, ``target`` is the first, and a row is usable if it has any of them.
    """

    inputs: tuple[str, ...]
    target: str | None = None
    weight: str | None = None
    extra: tuple[str, ...] = ()
    keep: Callable[[pa.Table], Array] | None = None
    other_targets: tuple[str, ...] = ()

    @property
    def target_names(self) -> tuple[str, ...]:
        """Every target."""
        return () if self.target is None else (self.target, *self.other_targets)

    def with_targets(self, *names: str) -> "Roles":
        """The roles with these targets in place of all others."""
        return replace(self, target=names[0] if names else None, other_targets=names[1:])

    def with_extra(self, *names: str) -> "Roles":
        """The roles in which these columns are read, but are no inputs."""
        inputs = tuple(name for name in self.inputs if name not in names)
        return replace(self, inputs=inputs, extra=(*self.extra, *names))

    @property
    def columns(self) -> list[str]:
        """Every column to read."""
        names = (*self.inputs, *self.target_names, self.weight, *self.extra)
        return list(dict.fromkeys(name for name in names if name is not None))

    def weights(self, table: pa.Table, task: TargetReader) -> tuple[Array, int]:
        """Each row's weight, zero if it is left out, and the count of rows with no target."""
        weight = np.ones(len(table))
        if self.weight is not None:
            weight = numbers(select(table, self.weight), f"the weight {self.weight!r}")
        wanted = np.ones(len(table), bool) if self.keep is None else self.keep(table)
        present = wanted
        if self.target is not None:
            each = [task.present(select(table, name), name) for name in self.target_names]
            present = wanted & np.any(each, axis=0)
        if len(bad := weight[present & ~(weight >= 0)]):
            fault = "a missing value" if np.isnan(bad[0]) else f"a negative value, {bad[0]:g}"
            raise InputError(f"the weight {self.weight!r} holds {fault}")
        return np.where(present, weight, 0.0), int((wanted & ~present).sum())

    def targets(self, table: pa.Table, task: TargetReader) -> Array:
        """The y of `Rows`, or zeros if there is no target."""
        if self.target is None:
            return np.zeros(len(table))
        return task.labels_of(table, self.target)


def observed(y: Array) -> Array:
    """The target column's own values (n,), without whatever qualifies them."""
    return y if y.ndim == 1 else y[:, 0]


@dataclass(frozen=True)
class Rows:
    """Encoded inputs (n, fields), targets (n,) and positive weights (n,).

    Where further columns qualify a target, as a flag of censoring does, y has them too.
    """

    X: Array
    y: Array
    weight: Array

    @classmethod
    def of(cls, table: pa.Table, roles: Roles, encoder: Encoder, task: TargetReader) -> "Rows":
        """The rows of a table that have a target and some weight."""
        weight, _ = roles.weights(table, task)
        table = table.filter(weight > 0)
        return cls(encoder.encode(table)[0], roles.targets(table, task), weight[weight > 0])

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """The rows of the parts, in order."""
        return cls(
            *map(
                np.concatenate, zip(*((part.X, part.y, part.weight) for part in parts), strict=True)
            )
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> "Rows":
        return Rows(self.X[rows], self.y[rows], self.weight[rows])
