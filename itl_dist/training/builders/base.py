"""What a part of the kernel must say, and the rows that parts are built from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeVar, cast

from itl_dist._util.progress import TimeBudget
from itl_dist.data.encoder import Field
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import Basis
from itl_dist.model.tasks import Task

T = TypeVar("T")


@dataclass(frozen=True)
class BuildContext:
    """The rows from which features are built, and a cache of what several parts share.

    With ``validation`` rows, trees stop growing once they no longer help on those. If it
    ``screens``, dense parts leave out the weak fields of a wide table, and trees bin it coarsely.
    Where later rounds add trees, these are at most ``most_trees``. The rows stand for a
    ``row_share`` of the source's.
    """

    rows: Rows
    fields: Sequence[Field]
    task: Task
    seed: int
    threads: int = 1
    validation: Rows | None = None
    budget: TimeBudget = field(default_factory=TimeBudget)
    screens: bool = False
    most_trees: int | None = None
    row_share: float = 1.0
    _cache: dict[Hashable, Any] = field(default_factory=dict)

    def reseeded(self, rows: Rows, number: int) -> "BuildContext":
        """A context for another member of an average, which shares nothing with this one."""
        return replace(self, rows=rows, seed=self.seed + 1009 * number, _cache={})

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        """The result of ``build``, computed once for each key."""
        if key not in self._cache:
            self._cache[key] = build()
        return cast(T, self._cache[key])


@dataclass(frozen=True)
class MemoryNeed:
    """The bytes that the driver needs for a ``count`` of something, and how to name it."""

    what: str
    count: int
    cost: Callable[[int], float]
    advice: str
    """What to do instead, with ``{}`` for the largest count that fits."""


@dataclass(frozen=True, kw_only=True)
class Part(ABC):
    """One term of the kernel's sum: what to build, and its weights in the penalty.

    ``weight`` scales the term, and ``level_weight`` says how far it may change a curve's shape
    as well as its height. Each field that a subclass adds is named after its setting.
    """

    name: str
    weight: float = 1.0
    level_weight: float = 0.3

    sparse: ClassVar[bool] = False
    """Whether its features are the leaves of trees, and not dense columns."""
    weight_is_tuned: ClassVar[bool] = True

    @classmethod
    def setting_names(cls) -> list[str]:
        """The settings that act on this part."""
        shared = {entry.name for entry in fields(Part)}
        return [entry.name for entry in fields(cls) if entry.name not in shared]

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        """Whether a default kernel should have this part, for data of this shape."""
        return True

    @abstractmethod
    def build(self, context: BuildContext) -> Basis:
        """The features."""

    def with_defaults(self, rows: int, by_time: bool) -> Self:
        """The part with the sizes that were left open filled in."""
        return self

    def chosen(self) -> dict[str, Any]:
        """The settings that build this part again."""
        return {name: getattr(self, name) for name in self.setting_names()}

    def memory_needs(self, sample_rows: int, total_rows: int, rank: int) -> Iterator[MemoryNeed]:
        """What could exhaust the driver, with ``rank`` coefficients for each feature."""
        return iter(())
