"""A network whose outputs are the coefficients of Ψ, trained on the task's loss at every anchor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist.compute import network
from itl_dist.data.encoder import Field
from itl_dist.data.privacy import blurred
from itl_dist.executors.blocks import row_matrix
from itl_dist.executors.objective import Query
from itl_dist.model import losses
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.network import NetworkBasis, NetworkInputs
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.screening import strongest_fields
from itl_dist.training.builders.trees import PartitionPart
from itl_dist.training.builders.trend import Trend
from itl_dist.training.solver.problem import Problem
from itl_dist.training.spec import Spec

OUTPUTS = 16
"""The most level features that a network can serve."""
# A curve's height matters most and its fine shape least, so the outputs act on them this much.
_OUTPUT_SCALES = np.array([1, 0.5, 0.15, 0.1, 0.05, 0.05, *[0.03] * (OUTPUTS - 6)])
_MOST_CATEGORIES = 8192
_KNOT_ROWS = 100_000
_MASK_ROWS = 4096


@dataclass(frozen=True)
class NetworkTrainer:
    """All that stays fixed while a network trains. A state is its parameters and two moments.

    ``query`` holds the loss, with level features that are scaled by ``head``: so ``head`` on a
    diagonal is the W under which the outputs give the network's answers. It learns the
    target less any ``trend``.
    """

    design: defaults.NetworkDesign
    inputs: NetworkInputs
    carry: Array
    query: Query
    head: Array
    constant: Array
    seed: int
    trend: Trend | None

    @classmethod
    def of(
        cls,
        context: BuildContext,
        design: defaults.NetworkDesign,
        problem: Problem,
        spec: Spec,
    ) -> "NetworkTrainer":
        """A trainer for the context's columns, under the loss and anchors of ``problem``."""
        anchors, trees = problem.model.anchors, spec.first(PartitionPart)
        penalty = spec.penalty
        count, (psi, bias_features) = len(anchors.levels), problem.level_features
        spectrum = anchors.weights @ psi[:count] ** 2
        head = _OUTPUT_SCALES[: len(spectrum)] / np.sqrt(
            np.where(spectrum > 1e-12, spectrum, np.inf)
        )
        query = problem.query(
            np.empty((0, len(head)), np.float32), np.zeros(2 * count), penalty, False
        )
        query = replace(query, level_features=(query.level_features * head).astype(np.float32))
        best = bias_features[:count] @ problem.start(penalty).bias
        root = np.sqrt(anchors.weights)
        constant = np.linalg.lstsq(query.level_features[:count] * root[:, None], best * root)[0]
        inputs, carry = _inputs(context, design, trees.trend_steps if trees else None)
        return cls(design, inputs, carry, query, head, constant, context.seed, Trend.of(context))

    @cached_property
    def widths(self) -> Array:
        """The sizes of the layers."""
        joined = network.EMBEDDING * len(self.inputs.fields)
        return np.array([joined, *[self.design.width] * self.design.depth, OUTPUTS])

    def initial_state(self) -> Array:
        """Random hidden layers under an output that is the best constant curve."""
        rng, widths = np.random.default_rng([self.seed, 0]), self.widths
        table = self.design.roughness * rng.normal(size=(len(self.carry), network.EMBEDDING))
        for start, stop in pairwise(self.inputs.starts):
            stop -= 1  # The last row is for what is missing.
            if carry := self.carry[stop - 1]:  # A number starts near a line in its rank.
                line = np.linspace(-1.7, 1.7, stop - start)
                line[1:] = (line[1:] - carry * line[:-1]) / np.sqrt(1 - carry**2)
                table[start:stop] += np.outer(line, rng.normal(size=network.EMBEDDING))
        layers = [table]
        for below, width in pairwise(widths[:-1]):
            gates_open = np.repeat([0.0, 1.0], width)
            layers += [rng.normal(0, below**-0.5, (below, 2 * width)), gates_open]
        layers += [
            np.zeros(widths[-2] * OUTPUTS),
            self.constant,
            np.zeros(OUTPUTS - len(self.head)),
        ]
        parameters = np.concatenate([layer.ravel() for layer in layers])
        return np.pad(parameters[None], [(0, 2), (0, 0)]).astype(np.float32)

    def advance(
        self, state: Array, positions: Array, rows: Array, span: tuple[float, float], turn: int
    ) -> Array:
        """The state after one pass, in random order, over ``rows`` (3, n) at these positions.

        ``span`` is the part of the whole training, from 0 to 1, that the pass stands for.
        """
        design, query, state = self.design, self.query, state.copy()
        if len(positions) == 0:
            return state
        rng, steps = np.random.default_rng([self.seed, 1, turn]), -(-len(positions) // design.batch)
        batches = np.resize(rng.permutation(len(positions)), (steps, design.batch))
        progress = np.linspace(*span, steps + 1)[1:]
        rate = design.rate * np.minimum(np.minimum(progress / 0.1, (1.007 - progress) / 0.7), 1)
        kept = rng.random((_MASK_ROWS if design.dropout else design.batch + 8, design.width))
        network.train(
            state,
            self.widths.copy(),  # Arrays that crossed the network are read-only.
            self.carry.copy(),
            positions,
            rows,
            batches,
            np.outer(rate, [design.table_rate, 1, design.matrix_rate]),
            np.array([design.table_decay, design.decay]),
            ((kept >= design.dropout) / (1 - design.dropout)).astype(np.float32),
            query.level_features.copy(),
            query.anchors.copy(),
            np.array([losses.address(loss, state.dtype) for loss in query.losses], np.intp),
            query.smoothing,
        )
        return state

    def basis(self, state: Array) -> NetworkBasis:
        """The features of a state."""
        parameters = state[0].copy()
        network.correlate(state[0], self.carry, parameters)
        return NetworkBasis(self.inputs, self.widths, parameters, len(self.head))

    def terms(self, basis: NetworkBasis) -> list[tuple[Basis, Array]]:
        """The trend, if any, and the network, each with the W that gives the trained answers."""
        head = np.diag(self.head).astype(np.float32)
        if self.trend is None:
            return [(basis, head)]
        psi = self.query.level_features[: len(self.query.anchors) // len(self.query.losses)]
        height = self.head * np.linalg.lstsq(psi, np.ones(len(psi)))[0]
        line = np.outer(self.trend.slopes, height).astype(np.float32)
        return [(self.trend.basis, line), (basis, head)]

    def train_on(self, context: BuildContext, time_share: float) -> NetworkBasis:
        """Train in this thread, on the context's rows."""
        targets = row_matrix(context.rows, context.task)[:, -4:-1].T
        positions, rows = prepare(self.inputs, self.trend, context.rows.X, targets)
        state, epochs = self.initial_state(), max(round(self.design.epochs), 1)
        spans = paced(np.linspace(0, 1, epochs + 1), context.budget, time_share)
        for turn, span in enumerate(spans):
            state = self.advance(state, positions, rows, span, turn)
        return self.basis(state)


def prepare(
    inputs: NetworkInputs, trend: Trend | None, X: Array, targets: Array
) -> tuple[Array, Array]:
    """The positions and rows for `NetworkTrainer.advance`, from encoded rows' targets (3, n)."""
    rows = targets.copy()
    if trend is not None:
        rows[0] -= trend(X)
    return inputs(X), rows


def paced(cuts: Array, budget: TimeBudget, share: float) -> Iterator[tuple[float, float]]:
    """The spans between ``cuts``, less those for which there is no time.

    Training must end with its slowest steps, so it skips ahead to finish within the time that is
    left of this ``share`` of the budget.
    """
    started, k = budget.elapsed, 0
    while k < len(cuts) - 1:
        yield float(cuts[k]), float(cuts[k + 1])
        due = (budget.elapsed - started) / max(share * budget.budget - started, 1e-9)
        k = max(k + 1, min(int(np.searchsorted(cuts, due)) - 1, len(cuts) - 2))


def _inputs(
    context: BuildContext, design: defaults.NetworkDesign, trend_steps: int | None
) -> tuple[NetworkInputs, Array]:
    """The table's layout, and how much of the row before it each of its rows carries on."""
    chosen = strongest_fields(context, defaults.NETWORK_FIELDS)
    knots, carry = [], []
    for j in chosen:
        field = context.fields[j]
        count = (field.trend and trend_steps) or design.knots
        points = _knots(context.rows.X[:_KNOT_ROWS, j], field, count)
        smooth = 0.0 if field.categories else math.exp(-design.bends / max(len(points) - 1, 1))
        knots.append(np.r_[points, np.nan])
        carry.append(np.r_[0.0, np.full(len(points) - 1, smooth), 0.0])
    inputs = NetworkInputs(chosen, np.cumsum([0, *map(len, knots)]), np.concatenate(knots))
    # Interpolation reads one row past each position, so the table has one to spare.
    return inputs, np.concatenate([*carry, [0.0]]).astype(np.float32)


def _knots(values: Array, field: Field, count: int) -> Array:
    """A category's codes, of which the last stands for all rarer ones, or a number's quantiles."""
    if field.categories:
        return np.arange(min(field.categories, _MOST_CATEGORIES), dtype=np.float64)
    values = np.sort(values[~np.isnan(values)])
    if len(distinct := np.unique(values)) <= count:
        return distinct if len(distinct) else np.zeros(1)
    quantiles = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    return np.unique(blurred(quantiles, values))
