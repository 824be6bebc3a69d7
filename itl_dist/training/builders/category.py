"""The part that gives each value of a many-valued column a separate effect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from itl_dist.data.encoder import Field
from itl_dist.model.bases.category import MANY, CategoryBasis
from itl_dist.training.builders.base import BuildContext, Part


@dataclass(frozen=True, kw_only=True)
class CategoryPart(Part):
    """One indicator for each category."""

    sparse: ClassVar[bool] = True
    weight: float = 0.1
    level_weight: float = 0.1

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return any(column.categories > MANY for column in columns)

    def build(self, context: BuildContext) -> CategoryBasis:
        return CategoryBasis.learn(context.rows.X, context.fields)
