"""The rounds of a large fit. Each adds features, L-BFGS goes on, and held-out rows judge it."""

import itertools
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from itl_dist._util.records import Array
from itl_dist.executors.memory import GrowthLimits
from itl_dist.model.bases.base import Basis, SumBasis
from itl_dist.model.bases.network import NetworkBasis
from itl_dist.model.curves import Curves
from itl_dist.model.kernel_model import KernelModel
from itl_dist.training import defaults
from itl_dist.training.averaging.members import average
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.network import OUTPUTS, NetworkTrainer
from itl_dist.training.builders.trees import TreePart
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.final import FinalFit
from itl_dist.training.rounds.pruning import pruned
from itl_dist.training.rounds.replicas import train_replicas
from itl_dist.training.rounds.stage import TIME_SHARE, Stage, Stages, Term
from itl_dist.training.rounds.trees import TreeRound, booster_for
from itl_dist.training.setup import Setup, Trained
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.search import scale_regularization
from itl_dist.training.tuning.trials import Attempt

Solved = tuple[KernelModel, Attempt]

_NETWORK_SHARES = 1.0, 0.75, 0.5
_BLENDED_ROWS = 30_000


def grow_in_rounds(setup: Setup) -> Trained:
    """The model of a set whose kernel is grown on the workers."""
    job, sample = setup.job, setup.sample
    spec, validated = _first_spec(setup), len(sample.cutoffs) > 0
    rows, validation = sample.split(0) if validated else (sample.rows, sample.rows[:1000])
    job.monitor.stage("Growing the kernel")
    encoded = sample.encoded(job, setup.task)
    blocks = job.executor.load_growing(encoded, _limits(setup, spec), job.monitor.inform)
    try:
        count = sample.total * len(rows) // len(sample.rows)
        growth = _Growth(setup, setup.context(rows), Stages(setup, blocks, validation), count)
        # A network learns each period's errors, so a joint solve would trust it too far.
        apart = growth.network_apart(spec) if job.split.by_time and setup.tries_network else None
        spec, stage, rounds = growth.run(spec, setup.tries_network and apart is None)
        job.monitor.stage("Fitting all rows")
        model, attempt = growth.final_solve(stage)
        model = pruned(model, defaults.PRUNED_SHARE)
        if apart is not None:
            model, attempt = _averaged(setup, (model, attempt), apart)
    finally:
        blocks.release()
    networks = any(isinstance(part, NetworkBasis) for part in model.basis.parts)
    chosen: dict[str, Any] = {
        "n_rounds": rounds,
        "network_share": 0.5 * networks,
        "effort": job.settings.effort,
    }
    # The trees depend on λ as it was while they grew. If the search moved it, no one value would
    # grow them again, so it is left open for the same search.
    unmoved = model.penalty.regularization == spec.regularization
    chosen["regularization"] = spec.regularization if unmoved else None
    if networks and apart is not None and spec.chosen()["trend_steps"] == 1:
        # The network saw the periods that were then hidden from the trees, so this is open too.
        chosen["trend_steps"] = job.settings.trend_steps
    return Trained(model, spec, chosen, attempt if validated else None)


def _first_spec(setup: Setup) -> Spec:
    """The setup's spec, with the trees and the penalty of a round wherever they were left open."""
    settings, rows, split = setup.job.settings, setup.sample.total, setup.job.split
    spec = setup.candidates[0].with_settings(
        n_trees=settings.n_trees or defaults.round_trees(rows, setup.effort.round_trees),
        n_leaves=settings.n_leaves or defaults.round_leaves(rows),
    )
    if settings.regularization is not None:
        return spec
    spec = replace(spec, regularization=spec.regularization * split.round_regularization)
    if settings.kernel_weights is not None or len(setup.sample.cutoffs) == 0:
        return spec
    parts = (
        replace(part, weight=part.weight * split.round_tree_weight)
        if isinstance(part, TreePart)
        else part
        for part in spec.parts
    )
    return replace(spec, parts=tuple(parts))


def _averaged(setup: Setup, trees: Solved, network: Solved) -> Solved:
    """The mean of the two, unless the trees alone do better on the held-out rows."""
    settings, ((model, of_trees), (other, of_network)) = setup.job.settings, (trees, network)
    curves = Curves(of_trees.curves.grid, (of_trees.curves.values + of_network.curves.values) / 2)
    both = Attempt.of_curves(setup.task, curves, of_trees.validation, settings.calibration)
    kept = bool(settings.network_share) or both.beats(of_trees, 0.5)
    setup.history.add("network", model.basis.size + other.basis.size, both.score, kept)
    return (average([model, other], [0.5, 0.5]), both) if kept else trees


@dataclass(frozen=True)
class _Growth:
    """``context`` holds a sample of the blocks' training rows, which number about ``rows``."""

    setup: Setup
    context: BuildContext
    stages: Stages
    rows: int

    def run(self, spec: Spec, with_network: bool) -> tuple[Spec, Stage, int]:
        """The spec as it was used, the last stage that paid, and its rounds of trees."""
        setup, settings, history = self.setup, self.setup.job.settings, self.setup.history
        start = self._start(spec)
        # Trees answer for the future as for the last days that they saw, which can mislead.
        free_trend = (
            setup.job.split.by_time and settings.trend_steps is None and len(setup.sample.cutoffs)
        )
        specs = [spec, spec.with_settings(trend_steps=1)] if free_trend else [spec]
        firsts = [(option, *self._with_trees(start, option, None, 0)) for option in specs]
        scores = [first[1].attempt.score for first in firsts]
        spec, stage, sizes = firsts[0 if scores[0] < (1 - defaults.TREND_GAIN) * scores[-1] else -1]
        stage, rounds = self._tuned(stage), 1
        history.add("trees", stage.model.basis.size, stage.attempt.score)
        first = stage
        if with_network and not setup.solver.budget.past(0.4):
            stage = self._with_network(start, stage, spec)
            rounds = int(stage.model.basis.size > start.model.basis.size + OUTPUTS)
        # Trees too small to count as a round beside a network are one in a fit that has none.
        uncounted = int(rounds == 0 and stage is first)
        # A step's number decides its rows and its seed. The network's is skipped even if it is
        # turned off, so that the later trees are those of the fit that tried it and dropped it.
        skips = with_network or (setup.tries_network_by_default and not setup.job.split.by_time)
        for number in itertools.count(1 + skips):
            enough = rounds >= (settings.n_rounds or setup.effort.rounds)
            if enough or setup.solver.budget.past(TIME_SHARE - 0.15):
                break
            grown, sizes = self._with_trees(stage, spec, sizes, number)
            gain = 1 - grown.attempt.score / stage.attempt.score if stage.attempt.score else 0.0
            # Trees that a network has replaced must earn their place again, even if asked for.
            asked = settings.n_rounds is not None and (rounds > 0 or settings.n_rounds > 1)
            kept = asked or grown.attempt.beats(stage.attempt, 0.0)
            history.add("trees", grown.model.basis.size, grown.attempt.score, kept)
            if kept:
                stage, rounds = grown, rounds + 1
            if not asked and gain < setup.effort.least_gain:
                break
        return spec, stage, max(rounds + uncounted, 1)

    def final_solve(self, stage: Stage) -> Solved:
        """A stage's model on all rows, and its attempt before it saw the held-out ones."""
        setup = self.setup
        self.stages.blocks.use(stage.model.basis)
        final = FinalFit(setup.job, setup.sample, setup.solver, defaults.ROUND_TOL)
        search = replace(stage.search, tol=final.tol, time_share=0.9, max_iter=None)
        validation = self.stages.validation if len(setup.sample.cutoffs) else None
        if validation is not None:  # The calibration must be that of a converged solve.
            attempt = search.attempt(stage.solution.penalty, [stage.solution])
            if stage.attempt.beats(attempt, 1.0) and setup.job.settings.regularization is None:
                attempt = search.improve(attempt, [scale_regularization], 0.002)
            stage = Stage(search, attempt)
        return final.final_solve(stage.problem, stage.solution, validation), stage.attempt

    def network_apart(self, spec: Spec) -> Solved:
        """The model of a network alone, with any trend."""
        start = self._start(spec.only(lambda part: isinstance(part, TrendPart)))
        terms = self._network(start, spec)
        trend = [replace(term, coefficients=terms.pop(term.basis)) for term in start.terms]
        network = [Term(basis, 1.0, 1.0, head) for basis, head in terms.items()]
        bias = np.zeros_like(start.solution.point.bias)
        return self.final_solve(self._solve([*trend, *network], start, bias))

    def _network(self, start: Stage, spec: Spec) -> dict[Basis, Array]:
        """The W of any trend, and last of a network that is trained on all blocks."""
        design = self.setup.network_design(self.rows, 0)
        trainer = NetworkTrainer.of(self.context, design, start.problem, spec)
        basis = train_replicas(trainer, self.stages.blocks, self.rows, self.setup.solver)
        return dict(trainer.terms(basis))

    def _start(self, spec: Spec) -> Stage:
        """The parts that are not trees, which are built once, on the driver."""
        terms = []
        for part in spec.only(lambda part: not isinstance(part, TreePart)).parts:
            basis = part.build(self.context)
            zeros = np.zeros((basis.size, self.setup.anchors.basis.rank), np.float32)
            terms.append(Term(basis, part.weight, part.level_weight, zeros))
        return self.stages.solve(terms, spec.penalty, None, 3 if terms else 1)

    def _tuned(self, stage: Stage) -> Stage:
        """Search for λ while the trees are few. With no time column, their weights do its work."""
        if self.setup.job.settings.regularization or self.setup.effort.search != "all":
            return stage
        if len(self.setup.sample.cutoffs) == 0 or not self.setup.job.split.by_time:
            return stage
        return Stage(
            stage.search, stage.search.improve(stage.attempt, [scale_regularization], 0.003)
        )

    def _with_trees(
        self, stage: Stage, spec: Spec, sizes: list[float] | None, number: int
    ) -> tuple[Stage, list[float]]:
        """The stage with one more round of trees, and the sizes of tree for the round after."""
        parts = [part for part in spec.parts if isinstance(part, TreePart)]
        trees = TreeRound(self.stages, stage, self.context, parts, number)
        terms, next_sizes = trees.run(sizes or [1.0] * len(parts))
        # The first trees explain much, so the best b is then far from the last.
        bias = stage.solution.point.bias if number else None
        return self._solve([*stage.terms, *terms], stage, bias), next_sizes

    def _with_network(self, start: Stage, trees: Stage, spec: Spec) -> Stage:
        """A network beside the first trees, or in their place, unless it does not pay."""
        setup, weights = self.setup, self._network(start, spec)
        basis = list(weights)[-1]
        blank = setup.blank(SumBasis(tuple(weights)))
        alone = replace(blank, coefficients=np.vstack(list(weights.values())))
        share = self._network_share(alone, trees.attempt)
        others = start if share == 1 else trees
        terms = [
            replace(
                term,
                coefficients=(1 - share) * term.coefficients + share * weights.get(term.basis, 0),
            )
            for term in others.terms
        ]
        terms.append(Term(basis, 1.0, 1.0, share * weights[basis]))
        stage = self._solve(terms, trees, (1 - share) * trees.solution.point.bias)
        kept = bool(setup.job.settings.network_share) or stage.attempt.beats(trees.attempt, 1.0)
        setup.history.add("network", stage.model.basis.size, stage.attempt.score, kept)
        return stage if kept else trees

    def _solve(self, terms: list[Term], before: Stage, bias: np.ndarray | None) -> Stage:
        penalty = before.solution.penalty
        return self.stages.solve(terms, penalty, bias, self.setup.effort.round_iterations)

    def _network_share(self, network: KernelModel, trees: Attempt) -> float:
        """Its share of an average with the trees, lowered for as long as held-out rows gain."""
        rows, others = trees.validation[:_BLENDED_ROWS], trees.curves[:_BLENDED_ROWS]
        gap = network.curves(rows.X).values - others.values
        calibrate = self.setup.job.settings.calibration

        @cache
        def blend(share: float) -> Attempt:
            curves = Curves(others.grid, others.values + share * gap)
            return Attempt.of_curves(network.task, curves, rows, calibrate)

        for share, lower in itertools.pairwise(_NETWORK_SHARES):
            if not blend(lower).beats(blend(share), 0.0):
                return share
        return _NETWORK_SHARES[-1]


def _limits(setup: Setup, spec: Spec) -> GrowthLimits:
    """The most that the rounds can add, for the memory plan."""
    rows, fields = setup.sample.total, setup.sample.fields
    jobs, share = defaults.tree_jobs(rows, len(fields))
    rounds = setup.job.settings.n_rounds or setup.effort.rounds
    boosters = [booster_for(part) for part in spec.parts if isinstance(part, TreePart)]
    fixed = spec.only(lambda part: not isinstance(part, TreePart)).build(
        setup.context(setup.sample.rows[:1000])
    )
    return GrowthLimits(
        trees=len(fixed.offsets) + rounds * sum(booster.trees for booster in boosters),
        dense=OUTPUTS + sum(part.size for part in fixed.parts if not part.sparse),
        features=fixed.size + rounds * sum(booster.trees * booster.leaves for booster in boosters),
        # A job has its bins twice, LightGBM's copies of them, and a few numbers for each row.
        job=int(share * rows / jobs * (10 * len(fields) + 80)),
    )
