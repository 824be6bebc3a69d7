"""The choice of the kernel's parts and of the penalty, on folds of the driver's sample."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from itl_dist._util.threads import ordered_map
from itl_dist.model.bases.base import Basis, Whitening
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.linear import LinearPart
from itl_dist.training.builders.monotone import MonotonePart
from itl_dist.training.builders.trees import PartitionPart, most_trees
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.setup import Setup
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.search import Move, Moves, Search, scale_regularization
from itl_dist.training.tuning.trials import Attempt, Trial, build_problem, local_blocks

TIME_SHARE = 0.5
_LEAST_GAIN = 0.004
"""Features that cost more must lower the held-out loss by this share."""
_LARGE_GAIN = 0.02
"""After a gain of this share from larger trees, still larger ones get a try."""


@dataclass(frozen=True)
class Tuned:
    """A spec, its features on each fold, and the best solutions found for them."""

    spec: Spec
    search: Search
    attempt: Attempt

    @property
    def trees(self) -> int | None:
        """How many trees the folds grew on average, if the kernel has partitions."""
        if (part := self.spec.first(PartitionPart)) is None:
            return self.spec.chosen().get("n_trees")
        bases = (trial.problem.model.basis for trial in self.search.trials)
        grown = (basis.parts[self.spec.parts.index(part)] for basis in bases)
        counts = [len(trees.leaf_counts) for trees in grown if isinstance(trees, PartitionBasis)]
        return part.n_trees or max(1, sum(counts) // len(counts))


@dataclass(frozen=True)
class Tuner:
    """Tunes what the job's settings leave open. ``folds`` has a context for each fold."""

    setup: Setup
    folds: Sequence[BuildContext]
    _whitenings: dict[Basis, Whitening] = field(default_factory=dict)

    def run(self) -> Tuned:
        """Follow the main directions of the penalty, try other features there, and do the rest."""
        setup, (first, *others) = self.setup, self.setup.candidates
        best = self._try(first)
        if setup.effort.search == "quick":
            return self._quick(best)
        best = self._improve(best, self._moves(first).main)
        best = self._challenge(best, [spec.with_penalty(best.spec.penalty) for spec in others], 0.0)
        if best.spec.first(PartitionPart):
            best = self._challenge(best, self._without_trend(best), -defaults.TREND_GAIN)
            best = self._shrink_trees(best) if setup.grows else self._resize_trees(best)
        if self._is_exhaustive:
            best = self._improve(best, self._moves(best.spec).minor)
        if (
            setup.job.settings.kernel_is_free
            and first.first(LinearPart)
            and setup.sample.total < defaults.LINEAR_TRIAL_ROWS
        ):
            # On a nearly linear target, the search can stop before it has shrunk the other parts.
            line = first.only(lambda part: isinstance(part, LinearPart | TrendPart | MonotonePart))
            rival = self._improve(self._try(line), self._moves(line).main)
            return rival if rival.attempt.score < best.attempt.score else best
        return best

    @property
    def _is_exhaustive(self) -> bool:
        """Beside networks, the last gains of the kernel hardly reach the average."""
        return self.setup.effort.search == "all" or not self.setup.tries_network

    def _quick(self, first: Tuned) -> Tuned:
        """Search only where the first guess is often far off: on few rows, or little noise."""
        moves = self._moves(first.spec).main
        if len(self.folds) > 1 and len(self.folds[0].rows) < defaults.QUICK_SEARCH_ROWS:
            return self._improve(first, moves)
        if first.spec.first(PartitionPart) and not self._unfinished(first):
            return first
        return self._improve(first, [move for move in moves if move is scale_regularization])

    def _moves(self, spec: Spec) -> Moves:
        return Moves.of(self.folds[0].task, spec, self.setup.job.settings, self.setup.sample.total)

    def _without_trend(self, best: Tuned) -> list[Spec]:
        """Trees answer for the future as for the last days that they saw, which can mislead."""
        free = self.setup.job.split.by_time and self.setup.job.settings.trend_steps is None
        return [best.spec.with_settings(trend_steps=1)] if free else []

    def _resize_trees(self, best: Tuned) -> Tuned:
        """Try another size of tree, and go on for as long as larger ones gain much."""
        found = self._challenge(best, self._other_trees(best), _LEAST_GAIN)
        grew = _leaves(found.spec) > _leaves(best.spec)
        gain = best.attempt.score - found.attempt.score
        more = grew and gain > _LARGE_GAIN * abs(best.attempt.score) and self._unfinished(found)
        return self._resize_trees(found) if more else found

    def _shrink_trees(self, best: Tuned) -> Tuned:
        """On many rows a trial is dear, so only trees that explain little get a smaller rival."""
        part, fold = best.spec.first(PartitionPart), self.folds[0]
        if part is None or fold.validation is None or self.setup.job.settings.n_leaves is not None:
            return best
        leaves = defaults.leaves_for_signal(
            _leaves(best.spec), part.explained(fold, fold.validation)
        )
        rivals = [best.spec.with_settings(n_leaves=leaves)] * (2 * leaves < _leaves(best.spec))
        return self._challenge(best, rivals, -_LARGE_GAIN)

    def _unfinished(self, tuned: Tuned) -> bool:
        """Whether boosting was still gaining at its last tree."""
        return (tuned.trees or 0) >= most_trees(self.folds[0])

    def _other_trees(self, best: Tuned) -> list[Spec]:
        """Smaller trees if boosting stopped gaining, and else in an exhaustive search larger."""
        leaves = _leaves(best.spec)
        if self.setup.job.settings.n_leaves is not None:
            return []
        if not self._unfinished(best):
            return [best.spec.with_settings(n_leaves=max(leaves // 4, 2))]
        larger = min(4 * leaves, defaults.MAX_LEAVES)
        return (
            [best.spec.with_settings(n_leaves=larger)]
            if larger > leaves and self._is_exhaustive
            else []
        )

    def _challenge(self, best: Tuned, rivals: Sequence[Spec], least: float) -> Tuned:
        """The first rival that clearly gains the share ``least``, or is cheaper and no worse.

        With a negative ``least``, a rival may lose that much.
        """
        for spec in rivals:
            if self.setup.solver.budget.past(TIME_SHARE / 2):
                break
            rival = self._try(spec)
            gain = best.attempt.score - rival.attempt.score
            enough = gain > least * abs(best.attempt.score)
            cheaper = _leaves(spec) < _leaves(best.spec)
            clear = least < 0 or rival.attempt.beats(best.attempt, 1.0)
            if (enough and clear) or (cheaper and gain > 0):
                return rival
        return best

    def _try(self, spec: Spec) -> Tuned:
        def trial(fold: BuildContext) -> Trial:
            # Trees grow on the first rows. Most of a large set is new to them, as the last are.
            model, rows = self.setup.blank(spec.build(fold)), fold.rows[-defaults.TUNING_ROWS :]
            blocks = local_blocks(model, rows, fold.threads)
            problem = build_problem(model, rows, blocks, self._whitenings)
            return Trial.of(problem, fold.validation or rows)

        trials = list(ordered_map(trial, self.folds, self.folds[0].threads))
        calibrate = self.setup.job.settings.calibration
        tol = defaults.tuning_tol(self.setup.sample.total, self.setup.effort.tuning_tol)
        search = Search(trials, self.setup.solver, calibrate, tol, TIME_SHARE)
        return Tuned(spec, search, search.attempt(spec.penalty, [None] * len(trials)))

    def _improve(self, tuned: Tuned, moves: Sequence[Move]) -> Tuned:
        attempt = tuned.search.improve(tuned.attempt, moves)
        return Tuned(tuned.spec.with_penalty(attempt.solutions[0].penalty), tuned.search, attempt)


def _leaves(spec: Spec) -> int:
    part = spec.first(PartitionPart)
    return (part and part.n_leaves) or 0
