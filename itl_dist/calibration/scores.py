"""A model's scores on its held-out rows, under a calibration that has not seen each of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from itl_dist._util.threads import ordered_map
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import fit_steps
from itl_dist.inference.metrics import Totals
from itl_dist.model.fitted import Model, chunks

_CROSS_FITTED = "levels", "shape"
"""The stages with enough freedom to fit the held-out rows' noise."""
_SHARES = "coverage", "coverage_error", "balance", "balance_error"
_FEWEST_HALF_ROWS = 5


def held_out_scores(
    model: Model, held_out: HeldOut, time_field: int | None, threads: int = 1
) -> dict[str, Any]:
    """Scores of each half of the rows, with the levels and the shape fitted on the other half.

    All other steps are the model's. With a ``time_field``, the first half is the older. Coverage
    is that of the second half alone: what one half covers too much the other covers too little,
    so that the two together would meet every level whatever happened.
    """
    task = model.task
    refitted = "constraints", *_CROSS_FITTED
    stages = [stage for stage in task.output_stages if stage in refitted]
    others = tuple(step for step in model.steps if step.stage not in refitted)
    calibrated = any(step.stage in _CROSS_FITTED for step in model.steps)
    frozen = not calibrated or any(step.freezes_earlier_steps for step in others)
    if frozen or len(held_out) < 2 * _FEWEST_HALF_ROWS:
        return _totals(model, held_out, threads).scores(task)

    def totals(halves: tuple[HeldOut, HeldOut]) -> Totals:
        seen, new = halves
        steps = fit_steps(model, Evidence(seen, previous=model.steps), stages).steps
        return _totals(replace(model, steps=steps + others), new, max(threads // 2, 1))

    order = np.arange(len(held_out))
    if time_field is not None:
        order = np.argsort(held_out.rows.X[:, time_field], kind="stable")
    first, second = (held_out[np.sort(half)] for half in np.array_split(order, 2))
    later, earlier = ordered_map(totals, [(first, second), (second, first)], threads)
    shares = {name: score for name, score in later.scores(task).items() if name in _SHARES}
    return (later + earlier).scores(task) | shares


def _totals(model: Model, held_out: HeldOut, threads: int) -> Totals:
    def of_part(part: HeldOut) -> Totals:
        return Totals.of_curves(model, part.through(model.curves), part.rows)

    return sum(ordered_map(of_part, chunks(held_out), threads), Totals())
