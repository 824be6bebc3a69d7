"""Steps for a classifier: maps of its logits, and the scores behind its conformal sets."""

from typing import Annotated

from itl_dist._util.records import Array, record
from itl_dist.model.curves import Curves
from itl_dist.model.steps.base import CurveStep, Groups, Pipeline, Promise, Step


@record("logit_map")
class LogitMap(CurveStep):
    """Each logit times one ``factor``, plus its class's shift."""

    stage = "levels"
    ensures = Promise.TOTALS

    factor: float
    shifts: Annotated[Array, "class"]

    def __call__(self, curves: Curves) -> Curves:
        return Curves(curves.grid, self.factor * curves.values + self.shifts)


@record("group_logits")
class GroupLogits(Step):
    """A further shift of each class's logit in each group."""

    stage = "class_groups"
    ensures = Promise.TOTALS

    shifts: Annotated[Array, "group_map class"]
    groups: Groups

    def apply(self, earlier: Pipeline, X: Array) -> Curves:
        curves = earlier(X)
        return Curves(curves.grid, curves.values + self.shifts[self.groups(X)])


@record("set_scores")
class SetScores(CurveStep):
    """The sorted scores of the true class, on rows that were not fitted. It moves no curve."""

    stage = "sets"
    keeps = ~Promise(0)
    tilts_tails = False

    scores: Annotated[Array, "calibration_row"]

    def __call__(self, curves: Curves) -> Curves:
        return curves
