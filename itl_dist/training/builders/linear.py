"""The linear part, which follows trends beyond the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from itl_dist.data.encoder import Field
from itl_dist.model.bases.dense import LinearBasis
from itl_dist.settings import Metric
from itl_dist.training.builders.base import BuildContext, Part
from itl_dist.training.builders.metric import embedding


@dataclass(frozen=True, kw_only=True)
class LinearPart(Part):
    """The columns themselves, standardised unless ``metric`` is raw."""

    metric: Metric | None = None

    @classmethod
    def suits(cls, columns: Sequence[Field], rows: int) -> bool:
        return not all(column.sign for column in columns)

    def build(self, context: BuildContext) -> LinearBasis:
        # A line in the logarithm of the target is exponential in the target. Taking the
        # logarithm of long-tailed columns as well makes it a power law, which extrapolates better.
        logarithmic = context.task.bends_target and self.metric in ("rank", "learned")
        plain = "raw" if self.metric == "raw" else "standard"
        axes = embedding(context, "log" if logarithmic else plain)
        return LinearBasis(axes, axes(context.rows.X[:1]).shape[1])
