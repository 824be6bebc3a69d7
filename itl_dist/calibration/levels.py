"""The stages that make each level agree with held-out rows: all together, and then by group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from itl_dist._util.records import Array
from itl_dist.calibration.evidence import Evidence, HeldOut
from itl_dist.calibration.stages import held_out_fitter
from itl_dist.data.rows import Rows
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import Model
from itl_dist.model.steps.base import CurveStep, Groups, Step
from itl_dist.model.steps.levels import GroupMaps
from itl_dist.model.tasks import Task

_TRUST_ROWS = 15
"""A level with this many rows beyond it gets half of the move that they ask for."""


@dataclass(frozen=True)
class Calibrator:
    """How one kind of level is made to agree with rows, given the task and those rows' curves.

    ``fit`` gives the steps for a kernel model's curves. ``match`` gives the positions (G,) of a
    `LevelMap` for curves that are already calibrated, which on few rows stay near the grid.
    """

    fit: Callable[[Task, Curves, Rows], tuple[CurveStep, ...]]
    match: Callable[[Task, Curves, Rows], Array]


CALIBRATORS: dict[str, Calibrator] = {}
"""By the name that a task gives as its ``calibration``."""


def level_steps(task: Task, curves: Curves, rows: Rows) -> tuple[CurveStep, ...]:
    """The steps that calibrate the levels of these curves. Tuning judges its trials under them."""
    return CALIBRATORS[task.calibration].fit(task, curves, rows) if task.calibration else ()


@held_out_fitter("levels")
def fit_levels(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """`level_steps` on the held-out rows."""
    return level_steps(model.task, held_out.through(model.curves), held_out.rows)


@held_out_fitter("groups")
def fit_groups(model: Model, held_out: HeldOut, evidence: Evidence) -> tuple[Step, ...]:
    """A map of the levels for each group. Rows of no group stay as they are."""
    if evidence.group_field is None:
        return ()
    task, rows, curves = model.task, held_out.rows, held_out.through(model.curves)
    match, groups = (
        CALIBRATORS[str(task.calibration)].match,
        Groups.of(rows.X, evidence.group_field),
    )
    numbers = groups(rows.X)
    members = (numbers == k for k in range(len(groups.values)))
    positions = [match(task, curves[chosen], rows[chosen]) for chosen in members]
    return (GroupMaps(np.vstack([*positions, curves.grid]), groups),)


def largest_stretch(task: Task) -> float:
    """The limit on a `Stretch`'s factor. Constrained curves must get wider by other means."""
    return 1.0 if task.constrained else 10.0


def trusted_positions(grid: Array, levels: Array, wanted: Array, weight: Array) -> Array:
    """Move the grid, whose points are ``levels``, towards ``wanted`` as far as the rows bear out.

    A level with few rows beyond it moves only as far as its inner neighbours do.
    """
    rows = weight.sum() ** 2 / (weight**2).sum()
    moves = wanted - grid
    behind = rows * np.minimum(levels, 1 - levels)
    trust = behind**2 / (behind**2 + _TRUST_ROWS**2)
    center = int(np.abs(grid).argmin())
    moves[center] *= trust[center]
    for k in [*range(center + 1, len(grid)), *range(center - 1, -1, -1)]:
        inner = moves[k - 1 if k > center else k + 1]
        moves[k] = inner + trust[k] * (moves[k] - inner)
    return np.sort(grid + moves)
