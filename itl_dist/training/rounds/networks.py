"""Training networks on the workers, span by span, with each step split across a worker's threads.

On very many rows, replicas of a network train side by side and are averaged after each span. Their
number and their rows follow from the data, never from the cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array, record
from itl_dist._util.threads import Background, ordered_map
from itl_dist.executors.base import GrowingBlockSet
from itl_dist.executors.blocks import Chunked
from itl_dist.executors.growing import RowRange
from itl_dist.training import defaults
from itl_dist.training.builders.network import NetworkTrainer
from itl_dist.training.solver.solver import Solver, digest


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """A network's ``state`` after so many ``epochs`` on blocks of about ``rows`` training rows."""

    trainer: NetworkTrainer
    blocks: GrowingBlockSet
    rows: int
    state: Array
    epochs: float = 0.0


@dataclass(frozen=True)
class Course:
    """One rise and fall of the learning rate, which must end by a share of the time budget.

    Its ``length`` and its highest ``rate`` are factors on those of the network's design.
    """

    length: float
    time_share: float
    rate: float = 1.0
    with_held: bool = False


@record("network_state")
class _Progress:
    state: Annotated[Array, "moment network_parameter"]
    reached: float


def train_networks(
    networks: Sequence[TrainedNetwork], course: Course, solver: Solver, background: Background
) -> list[TrainedNetwork]:
    """The networks after one more course each, side by side."""
    train = partial(_train, course, solver, background)
    return list(ordered_map(train, networks, background.threads))


def _train(
    course: Course, solver: Solver, background: Background, network: TrainedNetwork
) -> TrainedNetwork:
    design = network.trainer.design
    epochs = max(design.epochs * course.length, min(design.epochs / 2, 1) * course.with_held)
    replicas = defaults.replicas(epochs * network.rows / design.batch)
    seed = network.trainer.seed + round(1000 * network.epochs)
    trainer = replace(
        network.trainer, design=replace(design, rate=design.rate * course.rate), seed=seed
    )
    cuts = defaults.spans(epochs, network.rows / replicas / design.batch)
    key = f"network-{digest(network.state, cuts, trainer.query.level_features, course.rate)}"
    progress = solver.journal.recall(key) or _Progress(network.state, 0.0)
    for span in _paced(cuts[cuts >= progress.reached], solver.budget, course.time_share):
        background.check()
        turn, share = int(np.searchsorted(cuts, span[0])), (span[1] - span[0]) * epochs / replicas
        start = network.epochs + span[0] * epochs
        jobs = [
            (
                partial(_draw, trainer, RowRange(start + k * share, share, course.with_held)),
                partial(_advance, trainer, progress.state, span, turn * replicas + k),
            )
            for k in range(replicas)
        ]
        progress = _Progress(np.mean(network.blocks.gather(jobs, features=False), axis=0), span[1])
        solver.journal.keep(key, progress, final=span[1] == 1)
    return replace(network, state=progress.state, epochs=network.epochs + epochs)


def _paced(cuts: Array, budget: TimeBudget, share: float) -> Iterator[tuple[float, float]]:
    """The spans between ``cuts``, less those for which there is no time.

    Training must end with its slowest steps, so it skips ahead to finish within the time that is
    left of this ``share`` of the budget.
    """
    started, k = budget.elapsed, 0
    while k < len(cuts) - 1:
        yield float(cuts[k]), float(cuts[k + 1])
        due = (budget.elapsed - started) / max(share * budget.budget - started, 1e-9)
        k = max(k + 1, min(int(np.searchsorted(cuts, due)) - 1, len(cuts) - 2))


def _draw(trainer: NetworkTrainer, rows: RowRange, block: Chunked) -> list[tuple[Array, Array]]:
    return [
        trainer.prepare(chunk.inputs()[some], chunk.targets()[:, some])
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
    inputs, targets = zip(*drawn, strict=True)
    return trainer.advance(state, np.vstack(inputs), np.hstack(targets), span, turn, threads)
