"""What is read from a row with its constrained columns held fixed cannot break their order."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.data.privacy import blurred
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import Pipeline, Promise, Step
from itl_dist.model.steps.shapes import ShapeMap


@record("typical_values")
class TypicalValues:
    """One of the ``values`` for each of some encoded ``fields``."""

    fields: tuple[int, ...]
    values: tuple[float, ...]

    @classmethod
    def of(cls, X: Array, fields: Iterable[int]) -> "TypicalValues":
        """The medians of some encoded rows."""
        columns = {field: np.sort(X[:, field]) for field in fields}  # What is missing comes last.
        medians = (blurred(x[np.isfinite(x).sum() // 2], x) for x in columns.values())
        return cls(tuple(columns), tuple(map(float, medians)))

    def __call__(self, X: Array) -> Array:
        """The encoded rows, with these values in place of their own."""
        X = X.copy()
        X[:, list(self.fields)] = self.values
        return X


@record("typical_shape")
class TypicalShape(Step):
    """Move each curve as ``shape`` moves that of the same row at the ``typical`` values.

    Each level then goes to one of the ``positions``, as under a `LevelMap`. They lie within the
    grid, since the ends are not parallel here.
    """

    stage = "shape"
    keeps = Promise.LEVEL_ORDER | Promise.INPUT_ORDER

    shape: ShapeMap
    typical: TypicalValues
    positions: Annotated[Array | None, "position"] = None

    @property
    def cost(self) -> int:
        return 2

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        before = earlier(self.typical(X))
        after = self.shape(before)
        effects = Curves(before.grid, earlier(X).values - before.values).at(after.grid)
        curves = Curves(after.grid, after.values + effects).rearranged()
        return curves if self.positions is None else Curves(curves.grid, curves.at(self.positions))
