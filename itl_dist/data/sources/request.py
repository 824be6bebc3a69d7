"""What the user says about some files, and what the caller wants from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notice
from itl_dist._util.progress import Monitor
from itl_dist._util.records import Array
from itl_dist.data.columns import Kind, listing, require
from itl_dist.data.encoder import Column
from itl_dist.data.sources.ranges import Bounds
from itl_dist.data.spelling import match_names

if TYPE_CHECKING:
    from itl_dist.data.sources.filters.condition import Condition

DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class Dialect:
    """How a file is written. Whatever is None is detected."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReadRequest:
    """The columns that matter, under the names that the source must give them.

    ``fitted`` holds a model's inputs, and then no column is read that is not named here. A
    ``spare`` column is read as text rather than refused. A ``kept`` one is also kept as written.
    """

    target: str | None = None
    fitted: tuple[Column, ...] = ()
    types: Mapping[str, Kind] = field(default_factory=dict)
    others: tuple[str, ...] = ()
    spare: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    by_position: bool = False
    """Whether the model's inputs had no names, so that any names will do in their order."""
    where: "Condition | None" = None
    snapshot: int | None = None
    """The version of a Delta or Iceberg table to read, if not its newest."""

    @property
    def names(self) -> list[str]:
        """Every column that is named."""
        inputs = [column.name for column in self.fitted]
        named = (*inputs, self.target, *self.types, *self.others, *self.spare, *self.kept)
        return list(dict.fromkeys(name for name in named if name is not None))

    def tested(self, present: Sequence[str]) -> dict[str, str]:
        """The name in ``present`` of each of the filter's columns that is there."""
        names = () if self.where is None else self.where.columns
        # One at a time, since a filter may spell one column in two ways.
        return {name: found for name in names for found in match_names(present, [name]).values()}

    def bounded(self, present: Sequence[str]) -> set[str]:
        """The columns whose bounds may let rows be skipped: the filter's, and the time."""
        return {*self.tested(present).values(), *match_names(present, self.others).values()}

    def may_want(self, present: Sequence[str], bounds: Bounds, groups: int) -> Array:
        """Which groups of rows may have one that passes the filter."""
        if self.where is None:
            return np.ones(groups, bool)
        retyped = match_names(present, self.types).values()  # They will sort in another order.
        usable = {
            name: bounds[column]
            for name, column in self.tested(present).items()
            if column in bounds and column not in retyped
        }
        return self.where.may_hold(usable, groups)

    def rename(self, present: Sequence[str], monitor: Monitor) -> dict[str, str]:
        """The name to give each column that is there. Refuses the lack of one that is needed."""
        inputs = [column.name for column in self.fitted]
        found = match_names(present, self.names)
        if self.by_position and not found.keys() >= set(inputs):
            roles = {
                found.get(column) for column in (self.target, *self.others, *self.spare) if column
            }
            rest = [name for name in present if name not in roles]
            if len(rest) > len(inputs):
                rest = [name for name in rest if name not in map(found.get, self.kept)]
            if len(rest) != len(inputs):
                raise InputError(
                    f"the model takes {len(inputs)} unnamed inputs in order, but the data has "
                    f"{listing(rest)}: remove the others, or name them with --target or --keep"
                )
            template = "the model's inputs have no names, and are taken to be {names}"
            monitor.notice(Notice.of("unnamed_inputs", template, names=listing(rest)))
            found = {asked: actual for asked, actual in found.items() if actual not in rest}
            found |= dict(zip(inputs, rest, strict=True))
        needed = inputs or [
            column for column in (self.target, *self.types, *self.others) if column is not None
        ]
        kept = [name for name in self.kept if name not in match_names(present, self.kept)]
        require(present, [*(found.get(name, name) for name in needed), *kept])
        renamed = {actual: asked for asked, actual in found.items()}
        return {name: renamed.get(name, name) for name in present}


def as_written(name: str) -> str:
    """The name under which a source gives a kept column, which no column of a table can have."""
    return f"\0{name}"
