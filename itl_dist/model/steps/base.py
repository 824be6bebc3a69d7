"""What an output step must say, and how a list of steps is applied."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Annotated, ClassVar, TypeVar

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves


class Promise(Flag):
    """What may hold of a model's answers."""

    LEVEL_ORDER = auto()
    """No answer falls as the level rises."""
    INPUT_ORDER = auto()
    """Answers rise or fall with the constrained columns."""
    COVERAGE = auto()
    """Each level covers its share of new rows."""
    TOTALS = auto()
    """Means, or probabilities, add up to the actual total."""


def input_order_if(condition: bool | np.bool_) -> Promise:
    """`Promise.INPUT_ORDER`, for a step that keeps it only with some values of its fields."""
    return Promise.INPUT_ORDER if condition else Promise(0)


@record("groups")
class Groups:
    """A group for each of the increasing ``values`` of a field, and a last one for the rest."""

    field: int | None
    values: Annotated[Array, "group"]

    @classmethod
    def of(cls, X: Array, field: int | None) -> "Groups":
        """The groups of some encoded rows. With no field, all rows are in one."""
        values = np.empty(0) if field is None else np.unique(X[:, field])
        return cls(field, values[~np.isnan(values)])

    @property
    def count(self) -> int:
        """The number of groups, with the last."""
        return len(self.values) + 1

    def __call__(self, X: Array) -> Array:
        """The number (n,) of each encoded row's group."""
        if self.field is None:
            return np.zeros(len(X), np.intp)
        found = np.searchsorted(self.values, X[:, self.field])
        known = np.r_[self.values, np.nan][found] == X[:, self.field]
        return np.where(known, found, len(self.values))


class Step(ABC):
    """One step from the kernel model's curves to a model's. A subclass is a record."""

    stage: str
    """The stage of calibration that fits it, as tasks name it in ``output_stages``."""
    tilts_tails: ClassVar[bool] = True
    """Whether curves whose ends were parallel may no longer be, so that they would cross."""
    freezes_earlier_steps: ClassVar[bool] = False
    """Whether it was fitted so closely to the steps before it that fresh rows cannot move those."""
    groups: Groups | None = None
    """The groups of rows that it treats apart, if any."""

    @abstractmethod
    def apply(self, earlier: "Pipeline", X: Array) -> Curves:
        """The curves of encoded rows. ``earlier`` gives those of any rows before this step."""

    @property
    def ensures(self) -> Promise:
        """What holds after this step, whether or not it did before."""
        return Promise(0)

    @property
    def keeps(self) -> Promise:
        """What still holds after this step, if it did before."""
        return Promise.LEVEL_ORDER

    @property
    def cost(self) -> int:
        """How many of the earlier curves it asks for, to make one."""
        return 1

    def check_rows(self, X: Array) -> None:  # noqa: B027
        """Refuse encoded rows that it cannot answer for."""


class CurveStep(Step):
    """A step that needs nothing of a row but its curve."""

    @abstractmethod
    def __call__(self, curves: Curves) -> Curves:
        """The adjusted curves."""

    def apply(self, earlier: "Pipeline", X: Array) -> Curves:
        return self(earlier(X))


def adjust(curves: Curves, steps: Iterable[CurveStep]) -> Curves:
    """Apply the steps in order."""
    for step in steps:
        curves = step(curves)
    return curves


S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class Pipeline:
    """Some ``steps``, on top of a ``source`` of curves for encoded rows."""

    source: Callable[[Array], Curves]
    steps: tuple[Step, ...]

    def __call__(self, X: Array) -> Curves:
        """The curves of encoded rows after the last step."""
        if not self.steps:
            return self.source(X)
        return self.steps[-1].apply(Pipeline(self.source, self.steps[:-1]), X)

    def find(self, kind: type[S]) -> S | None:
        """The first step of this class, if there is one."""
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def without(self, kind: type[Step]) -> "Pipeline":
        """The pipeline with no step of this class."""
        return Pipeline(self.source, tuple(s for s in self.steps if not isinstance(s, kind)))
