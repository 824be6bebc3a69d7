"""The part that gives each constrained column a smooth effect, which dense parts cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from itl_dist._util.errors import InputError
from itl_dist.data.encoder import Field
from itl_dist.model.bases.monotone import MonotoneBasis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext, Part


@dataclass(frozen=True, kw_only=True)
class MonotonePart(Part):
    """A function of each column in ``monotonic_cst``."""

    sparse: ClassVar[bool] = True

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return any(column.sign for column in columns)

    def build(self, context: BuildContext) -> MonotoneBasis:
        if not self.suits(context.fields, len(context.rows)):
            raise InputError("kernel: 'monotone' needs a column in monotonic_cst")
        X = context.rows.X[: defaults.EMBEDDING_ROWS]
        return context.cached("monotone", lambda: MonotoneBasis.learn(X, context.fields))
