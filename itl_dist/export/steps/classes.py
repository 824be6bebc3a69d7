"""Steps for a classifier."""

from itl_dist.export.curves import Curves
from itl_dist.export.graph import Tensor, take
from itl_dist.export.steps.base import Earlier, apply_step, curve_step, group_numbers
from itl_dist.model.steps.classes import GroupLogits, LogitMap, SetScores


@curve_step(LogitMap)
def _logit_map(step: LogitMap, curves: Curves) -> Curves:
    return Curves.of(curves.grid, curves.values * step.factor + step.shifts)


@apply_step.register(GroupLogits)
def _group_logits(step: GroupLogits, earlier: Earlier, X: Tensor) -> Curves:
    curves, group = earlier(X), group_numbers(step.groups, X).reshape(-1)
    return Curves.of(curves.grid, curves.values + take(step.shifts, group))


@curve_step(SetScores)
def _set_scores(step: SetScores, curves: Curves) -> Curves:
    return curves
