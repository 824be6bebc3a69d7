"""One set of scores for several targets, in which each counts alike whatever its unit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Scores = Mapping[str, Any]

_LOSSES = "loss", "constant_loss", "loss_by_level", "constant_by_level"
_BY_TARGET = "rows", "loss", "skill", "coverage_error"


def pooled(by_target: Mapping[str, Scores]) -> dict[str, Any]:
    """Means over the targets, with each one's losses as a share of its constant's.

    ``by_target`` is a table of the main scores, and ``targets`` has all of each one's.
    """
    each = list(by_target.values())
    units = [scores["constant_loss"] or 1.0 for scores in each]
    losses = {
        name: np.mean([np.divide(it[name], unit) for it, unit in zip(each, units, strict=True)], 0)
        for name in _LOSSES
    }
    shares = {name: np.mean([it[name] for it in each], axis=0) for name in ("skill", "coverage")}
    table = {name: [scores[name] for scores in each] for name in _BY_TARGET}
    return {
        "rows": max(table["rows"]),
        "levels": each[0]["levels"],
        **{name: value.tolist() for name, value in (losses | shares).items()},
        "coverage_error": float(np.abs(shares["coverage"] - each[0]["levels"]).max()),
        "by_target": {"target": list(by_target)} | table,
        "targets": dict(by_target),
    }
