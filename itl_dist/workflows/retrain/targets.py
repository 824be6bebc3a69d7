"""A comparison of two versions, target by target, and for several targets their means."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist.inference.pooling import pooled
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import model_for_target
from itl_dist.training.job import Job

Scores = dict[str, Any]

_COUNTS = "rows", "effective_rows", "periods"


def for_each_target(
    compare: Callable[[Job, Model, Model | None], Scores],
    job: Job,
    candidate: Fitted,
    current: Fitted | None,
) -> Scores:
    """One target's comparison, or the `joined` ones of several."""
    if current is not None and type(current.task) is not type(candidate.task):
        special = current.task if current.task.is_form else candidate.task
        raise InputError(f"in only one of them, {special.description}")
    if len(candidate.models) == 1:
        return compare(job, candidate.model, current.model if current else None)
    each = {}
    for name, model in zip(job.roles.target_names, candidate.models, strict=True):
        rival = model_for_target(current, name) if current else None
        each[name] = compare(replace(job, roles=job.roles.with_targets(name)), model, rival)
    return joined(each)


def joined(by_target: dict[str, Scores]) -> Scores:
    """The means of the targets' changes and of their errors, with each one's under ``targets``.

    The mean of the errors is that of the mean if the targets err together, and too large if not.
    """
    if not (scored := {name: scores for name, scores in by_target.items() if scores["rows"]}):
        return {"rows": 0, "new": {"rows": 0}}
    found: Scores = {"targets": scored}
    for key in dict.fromkeys(key for scores in scored.values() for key in scores):
        each = {name: scores[key] for name, scores in scored.items() if key in scores}
        if key == "new":
            found[key] = joined(each) | {"targets": {}}
        elif key in ("candidate", "current"):
            found[key] = pooled(each) | {"targets": {}}
        else:
            found[key] = max(each.values()) if key in _COUNTS else float(np.mean([*each.values()]))
    return found
