"""Training one network on all rows: replicas train side by side, and are averaged now and then.

Their number and their rows follow from the data, never from the cluster.
"""

import functools
from typing import Annotated

import numpy as np

from itl_dist._util.records import Array, record
from itl_dist.executors.base import GrowingBlockSet
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.growing import RowRange
from itl_dist.model.bases.network import NetworkBasis
from itl_dist.training import defaults
from itl_dist.training.builders.network import NetworkTrainer, paced, prepare
from itl_dist.training.solver.solver import Solver, digest

_TIME_SHARE = 0.55


@record("network_state")
class _Progress:
    state: Annotated[Array, "moment network_parameter"]
    reached: float


def train_replicas(
    trainer: NetworkTrainer, blocks: GrowingBlockSet, rows: int, solver: Solver
) -> NetworkBasis:
    """Train on the blocks' training rows, of which there are about ``rows``."""
    replicas, epochs = defaults.replicas(rows), trainer.design.epochs
    cuts = defaults.averaging_times(epochs * rows / replicas / trainer.design.batch)
    initial = trainer.initial_state()
    key = f"network-{digest(initial, cuts, trainer.query.level_features)}"
    progress = solver.journal.recall(key) or _Progress(initial, 0.0)
    for span in paced(cuts[cuts >= progress.reached], solver.budget, _TIME_SHARE):
        turn, share = int(np.searchsorted(cuts, span[0])), (span[1] - span[0]) * epochs / replicas
        jobs = [
            (
                functools.partial(_draw, trainer, RowRange(span[0] * epochs + k * share, share)),
                functools.partial(_advance, trainer, progress.state, span, turn * replicas + k),
            )
            for k in range(replicas)
        ]
        progress = _Progress(np.mean(blocks.gather(jobs), axis=0), span[1])
        solver.journal.keep(key, progress, final=span[1] == 1)
    return trainer.basis(progress.state)


def _draw(trainer: NetworkTrainer, rows: RowRange, block: Chunked) -> list[tuple[Array, Array]]:
    return [
        prepare(trainer.inputs, trainer.trend, chunk.inputs()[some], chunk.targets()[:, some])
        for chunk, some in rows.of(block)
    ]


def _advance(
    trainer: NetworkTrainer,
    state: Array,
    span: tuple[float, float],
    turn: int,
    drawn: list[tuple[Array, Array]],
    threads: int,
) -> Array:
    if not drawn:
        return state
    positions, rows = zip(*drawn, strict=True)
    return trainer.advance(state, np.vstack(positions), np.hstack(rows), span, turn)
