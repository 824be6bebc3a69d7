"""The fields of a wide table that are worth the cost of dense features."""

from dataclasses import replace

import numpy as np

from itl_dist._util.records import Array
from itl_dist.training.builders.base import BuildContext

_ROWS = 10_000
_CELLS = 2**22


def strongest_fields(context: BuildContext, most: int) -> Array:
    """The free fields in their order, or of more than ``most``, those that say most of the target.

    Dense features keep no order, so a constrained field is never among them, and there may be none.
    Categories and trends come first. Trees are not limited in this way, so a number that acts
    only together with others is still found by them.
    """
    free = np.flatnonzero([not field.sign for field in context.fields])
    if len(free) <= most:
        return free
    strength = context.cached("field strength", lambda: _strength(context))
    return np.sort(free[np.argsort(-strength[free], kind="stable")[:most]])


def unconstrained(context: BuildContext) -> BuildContext:
    """The context with every field free, for a quick model that only measures the noise."""
    if not any(field.sign for field in context.fields):
        return context
    return replace(context, fields=[replace(field, sign=0) for field in context.fields], _cache={})


def _strength(context: BuildContext) -> Array:
    """Squared correlations of each field, and of its distance from its mean, with the target.

    The target's distance from its mean counts too, for fields that act on the spread.
    """
    rows = context.rows[: min(_ROWS, max(_CELLS // len(context.fields), 1000))]
    share = rows.weight / rows.weight.sum()

    def standardized(values: Array) -> Array:
        values = values / np.maximum(np.abs(values).max(axis=0), 1e-300)
        values -= share @ values
        return np.asarray(values / np.maximum(np.sqrt(share @ values**2), 1e-9))

    present = ~np.isnan(rows.X)
    filled = np.where(present, rows.X, 0)
    means = filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    x = standardized(standardized(np.where(present, rows.X, means)).clip(-3, 3))
    u = standardized(context.task.point_target(rows.y)[:, None]).clip(-3, 3)
    targets = (standardized(np.c_[u, np.abs(u)]) * share[:, None]).T
    straight, folded = (targets @ x) ** 2, (targets[0] @ standardized(np.abs(x))) ** 2
    strength = np.maximum(straight[0], 0.5 * np.maximum(straight[1], folded))
    return np.asarray(
        strength + [bool(field.categories or field.trend) for field in context.fields]
    )
