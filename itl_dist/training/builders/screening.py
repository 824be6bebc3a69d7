"""The fields of a wide table that are worth the cost of dense features."""

import numpy as np

from itl_dist._util.records import Array
from itl_dist.training.builders.base import BuildContext

_ROWS = 10_000
_CELLS = 2**22


def strongest_fields(context: BuildContext, most: int) -> Array:
    """All fields in their order, or of more than ``most``, those that say most about the target.

    Categories and trends come first. Trees are not limited in this way, so a number that acts
    only together with others is still found by them.
    """
    if len(context.fields) <= most:
        return np.arange(len(context.fields))
    strength = context.cached("field strength", lambda: _strength(context))
    return np.sort(np.argsort(-strength, kind="stable")[:most])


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
    u = standardized(context.task.encode(rows.y)[0][:, None]).clip(-3, 3)
    targets = (standardized(np.c_[u, np.abs(u)]) * share[:, None]).T
    straight, folded = (targets @ x) ** 2, (targets[0] @ standardized(np.abs(x))) ** 2
    strength = np.maximum(straight[0], 0.5 * np.maximum(straight[1], folded))
    return np.asarray(
        strength + [bool(field.categories or field.trend) for field in context.fields]
    )
