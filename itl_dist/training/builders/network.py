"""A network whose outputs are the coefficients of Ψ, trained on the task's loss at every anchor."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from itl_dist._util.records import Array
from itl_dist._util.threads import together
from itl_dist.compute import backpropagation, network, tasks
from itl_dist.data.encoder import Field
from itl_dist.data.privacy import blurred
from itl_dist.executors.objective import Query
from itl_dist.model import losses
from itl_dist.model.bases.base import Basis
from itl_dist.model.bases.network import NetworkBasis, NetworkInputs, NetworkNumbers
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.monotone import MonotoneEffects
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
_NUMBER_CELLS = 2**22
_MASK_ROWS = 4096


@dataclass(frozen=True)
class NetworkTrainer:
    """All that stays fixed while a network trains. A state is its parameters and two moments.

    ``query`` holds the loss, with level features that are scaled by ``head``: so ``head`` on a
    diagonal is the W under which the outputs give the network's answers. It learns the
    target less any ``trend``, and less the ``effects`` of any constrained fields.
    """

    design: defaults.NetworkDesign
    inputs: NetworkInputs
    carry: Array
    query: Query
    head: Array
    constant: Array
    seed: int
    trend: Trend | None
    effects: MonotoneEffects | None = None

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
        separate = isinstance(problem.model.task.loss, losses.JointLoss)
        scales = np.sqrt(spectrum) if separate else _OUTPUT_SCALES[: len(spectrum)]
        head = scales / np.sqrt(np.where(spectrum > 1e-12, spectrum, np.inf))
        query = problem.query(
            np.empty((0, len(head)), np.float32), np.zeros(2 * count), penalty, False
        )
        query = replace(query, level_features=(query.level_features * head).astype(np.float32))
        best = bias_features[:count] @ problem.start(penalty).bias
        root = np.sqrt(anchors.weights)
        constant = np.linalg.lstsq(query.level_features[:count] * root[:, None], best * root)[0]
        inputs, carry = _inputs(context, design, trees.trend_steps if trees else None)
        known = Trend.of(context), MonotoneEffects.of(context)
        return cls(design, inputs, carry, query, head, constant, context.seed, *known)

    @cached_property
    def widths(self) -> Array:
        """The sizes of the layers."""
        numbers = len(self.inputs.numbers.fields) if self.inputs.numbers else 0
        joined = network.EMBEDDING * (len(self.inputs.fields) - (-numbers // network.EMBEDDING))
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
        self,
        state: Array,
        positions: Array,
        rows: Array,
        span: tuple[float, float],
        turn: int,
        threads: int,
    ) -> Array:
        """The state after one pass, in random order, over ``rows`` (3, n) at these positions.

        ``span`` is the part of the whole training, from 0 to 1, that the pass stands for.
        """
        design, query, state = self.design, self.query, state.copy()
        if len(positions) == 0:
            return state
        rng, count = np.random.default_rng([self.seed, 1, turn]), -(-len(positions) // design.batch)
        micro_batches = -(-design.batch // backpropagation.MICRO_BATCH)
        shape = count, micro_batches, design.batch // micro_batches
        progress = np.linspace(*span, count + 1)[1:]
        rate = design.rate * np.minimum(np.minimum(progress / 0.1, (1.007 - progress) / 0.7), 1)
        batches = np.resize(rng.permutation(len(positions)), shape)
        kept = rng.random((_MASK_ROWS if design.dropout else shape[2] + 8, design.width))
        steps = backpropagation.Steps(
            positions,
            rows,
            batches,
            np.outer(rate, [design.table_rate, 1, design.matrix_rate]),
            np.array([design.table_decay, design.decay]),
            ((kept >= design.dropout) / (1 - design.dropout)).astype(np.float32),
        )
        # Arrays that crossed the network are read-only, and Numba would compile again for those.
        layout = self.widths.copy(), self.carry.copy(), self.inputs.starts.copy()
        trained = backpropagation.Network(state, *layout)
        addresses = np.array([losses.address(loss, state.dtype) for loss in query.losses], np.intp)
        loss = backpropagation.Loss(
            query.level_features.copy(), query.anchors.copy(), addresses, query.smoothing
        )
        shared = backpropagation.Shared.of(trained, steps)
        together(
            partial(backpropagation.train, trained, steps, loss, shared),
            min(threads, micro_batches),
            partial(tasks.abandon, shared.counters),
        )
        return state

    def basis(self, state: Array) -> NetworkBasis:
        """The features of a state."""
        parameters = state[0].copy()
        backpropagation.correlate(state[0], self.carry, parameters)
        return NetworkBasis(self.inputs, self.widths, parameters, len(self.head))

    def terms(self, basis: NetworkBasis) -> list[tuple[Basis, Array]]:
        """Any effects and trend, and the network, each with the W for the trained answers."""
        head = np.diag(self.head).astype(np.float32)
        psi = self.query.level_features[: len(self.query.anchors) // len(self.query.losses)]
        height = self.head * np.linalg.lstsq(psi, np.ones(len(psi)))[0]
        known: list[tuple[Basis, Array]] = []
        if self.effects is not None:
            known.append((self.effects.basis, self.effects.values))
        if self.trend is not None:
            known.append((self.trend.basis, self.trend.slopes))
        terms = [(part, np.outer(values, height).astype(np.float32)) for part, values in known]
        return [*terms, (basis, head)]

    def prepare(self, X: Array, targets: Array) -> tuple[Array, Array]:
        """The inputs and the targets for `advance`, from encoded rows and their targets (3, n)."""
        rows = targets.copy()
        if self.trend is not None:
            rows[0] -= self.trend(X)
        if self.effects is not None:
            rows[0] -= self.effects(X)
        return self.inputs(X), rows


def _inputs(
    context: BuildContext, design: defaults.NetworkDesign, trend_steps: int | None
) -> tuple[NetworkInputs, Array]:
    """The table's layout, and how much of the row before it each of its rows carries on."""
    usable = strongest_fields(context, len(context.fields))
    chosen = strongest_fields(context, defaults.embedded_fields(context.fields))
    numbers = _numbers(context, usable) if len(usable) > defaults.FEW_FIELDS else None
    knots, carry = [], []
    for j in chosen:
        field = context.fields[j]
        detail = defaults.TIME_DETAIL if field.trend and not trend_steps else 1
        count = (field.trend and trend_steps) or design.knots * detail
        points = _knots(context.rows.X[:_KNOT_ROWS, j], field, count)
        smooth = (
            0.0 if field.categories else math.exp(-detail * design.bends / max(len(points) - 1, 1))
        )
        knots.append(np.r_[points, np.nan])
        carry.append(np.r_[0.0, np.full(len(points) - 1, smooth), 0.0])
    inputs = NetworkInputs(chosen, np.cumsum([0, *map(len, knots)]), np.concatenate(knots), numbers)
    # Interpolation reads one row past each position, so the table has one to spare.
    return inputs, np.concatenate([*carry, [0.0]]).astype(np.float32)


def _numbers(context: BuildContext, fields: Array) -> NetworkNumbers | None:
    """The numeric ones of these fields. Time is left to the table, which has few steps for it."""
    plain = [j for j in fields if not (context.fields[j].categories or context.fields[j].trend)]
    values = np.ma.masked_invalid(context.rows.X[: _NUMBER_CELLS // len(fields), plain])
    means, deviations = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
    varied = deviations > 0
    found = NetworkNumbers(np.array(plain, np.int64)[varied], means[varied], deviations[varied])
    return found if varied.any() else None


def _knots(values: Array, field: Field, count: int) -> Array:
    """A category's codes, of which the last stands for all rarer ones, or a number's quantiles."""
    if field.categories:
        return np.arange(min(field.categories, _MOST_CATEGORIES), dtype=np.float64)
    values = np.sort(values[~np.isnan(values)])
    if len(distinct := np.unique(values)) <= count:
        return distinct if len(distinct) else np.zeros(1)
    quantiles = np.quantile(values, np.linspace(0, 1, count), method="nearest")
    return np.unique(blurred(quantiles, values))
