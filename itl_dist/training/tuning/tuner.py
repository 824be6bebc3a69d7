"""The choice of bases and penalty, on folds of the driver's sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from itl_dist._util.threads import ordered_map, thread_count
from itl_dist.model.bases.base import Basis, SumBasis, Whitening
from itl_dist.model.bases.partition import PartitionBasis
from itl_dist.model.fitted import Model, Penalty
from itl_dist.model.tasks import Task
from itl_dist.training.builders.basis import BasisBuilder, part_names
from itl_dist.training.builders.forest import most_trees
from itl_dist.training.sampling.sample import Sample
from itl_dist.training.settings import SPARSE_KERNELS, Settings
from itl_dist.training.solver.solver import Solver
from itl_dist.training.tuning.search import Search, moves
from itl_dist.training.tuning.trials import Attempt, Trial, build_problem, local_blocks

SMALL = 1000
LARGE = 100_000
TUNING_ROWS = 200_000
SCORED_ROWS = 20_000
TOL = 1e-3
TIME_SHARE = 0.5
_WORTH = 0.004
"""Bases that cost more must lower the held-out loss by this share."""
_MUCH = 0.02
"""After a gain of this share from larger trees, still larger ones get a try."""


@dataclass(frozen=True)
class Tuned:
    """Settings, their bases on each fold, and the best solutions found for them."""

    settings: Settings
    search: Search
    outcome: Attempt

    @property
    def penalty(self) -> Penalty:
        """The best penalty."""
        return self.outcome.solutions[0].penalty

    @property
    def trees(self) -> int | None:
        """How many trees the folds grew on average, if the kernel has partitions."""
        if "partition" not in (names := part_names(self.settings)):
            return self.settings.n_trees
        bases = (trial.problem.model.basis for trial in self.search.trials)
        parts = [basis.parts[names.index("partition")] for basis in bases]
        counts = [len(it.leaf_counts) for it in parts if isinstance(it, PartitionBasis)]
        return self.settings.n_trees or max(1, sum(counts) // len(counts))


@dataclass(frozen=True)
class Tuner:
    """Tunes whatever ``asked`` leaves open. ``blank`` makes a model around a basis."""

    asked: Settings
    sample: Sample
    task: Task
    blank: Callable[[SumBasis], Model]
    solver: Solver
    seed: int
    _whitenings: dict[Basis, Whitening] = field(default_factory=dict)

    def run(self, candidates: Sequence[Settings], penalty: Penalty) -> Tuned:
        """Follow the main directions of the penalty, try other bases there, and do the rest."""
        full, lean = candidates[0], self._lean(candidates[0])
        best = self._improve(self._try(lean, _for_parts(lean, (full, penalty))), slice(2))
        best = self._challenge(best, candidates[1:] if lean is full else [], 0.0)
        if "partition" in part_names(best.settings):
            best = self._resize_trees(self._challenge(best, self._without_trend(best), _WORTH))
        if lean is not full:
            whole = replace(best.settings, kernel=full.kernel)
            merged = _for_parts(whole, (full, penalty), (best.settings, best.penalty))
            best = self._challenge(best, [whole], 2 * _WORTH, merged)
        best = self._improve(best, slice(2, None))
        if self._any_kernel and self.task.supervised and self.sample.total < SMALL:
            # Beside a flexible part, a nearly linear target can leave the search stranded.
            line = replace(full, kernel="linear")
            rival = self._improve(self._try(line, _for_parts(line, (full, penalty))), slice(2))
            return rival if rival.outcome.score < best.outcome.score else best
        return best

    @property
    def _any_kernel(self) -> bool:
        asked = self.asked
        return asked.kernel is None and asked.kernel_weights is None and asked.level_weights is None

    def _lean(self, settings: Settings) -> Settings:
        """On many rows dense parts cost most, so tuning starts with none but a linear trend."""
        asked, names = self.asked, part_names(settings)
        if not (self._any_kernel and self.sample.total > LARGE and "partition" in names):
            return settings
        kept = SPARSE_KERNELS if asked.time_column is None else (*SPARSE_KERNELS, "linear")
        return replace(settings, kernel="+".join(name for name in names if name in kept))

    def _without_trend(self, best: Tuned) -> list[Settings]:
        """Trees answer for the future as for the last days that they saw, which can mislead."""
        free = self.asked.time_column is not None and self.asked.trend_steps is None
        return [replace(best.settings, trend_steps=1)] if free else []

    def _resize_trees(self, best: Tuned) -> Tuned:
        """Try another size of tree, and go on for as long as larger ones gain much."""
        found = self._challenge(best, self._other_trees(best), _WORTH)
        grew = (found.settings.n_leaves or 0) > (best.settings.n_leaves or 0)
        gain = best.outcome.score - found.outcome.score
        more = grew and gain > _MUCH * abs(best.outcome.score) and self._unfinished(found)
        return self._resize_trees(found) if more else found

    def _unfinished(self, tuned: Tuned) -> bool:
        """Whether boosting was still gaining at its last tree."""
        return (tuned.trees or 0) >= most_trees(len(self._builders[0].rows))

    def _other_trees(self, best: Tuned) -> list[Settings]:
        """Larger trees if boosting never stopped gaining, and else smaller ones."""
        leaves = best.settings.n_leaves or 4
        if self.asked.n_leaves is not None:
            return []
        if self._unfinished(best):
            return [replace(best.settings, n_leaves=min(4 * leaves, 1023))] if leaves < 1023 else []
        return [replace(best.settings, n_leaves=max(leaves // 4, 2))]

    def _challenge(
        self, best: Tuned, rivals: Sequence[Settings], worth: float, penalty: Penalty | None = None
    ) -> Tuned:
        for settings in rivals:
            if self.solver.clock.past(TIME_SHARE / 2):
                break
            rival = self._try(settings, penalty or best.penalty)
            gain = best.outcome.score - rival.outcome.score
            clear = rival.outcome.beats(best.outcome, 1.0) and gain > worth * abs(
                best.outcome.score
            )
            cheaper = (settings.n_leaves or 0) < (best.settings.n_leaves or 0)
            if clear or (cheaper and gain > 0):
                return rival
        return best

    def _try(self, settings: Settings, penalty: Penalty) -> Tuned:
        threads = thread_count(settings.n_jobs)

        def trial(builder: BasisBuilder) -> Trial:
            # Trees grow on the first rows. Most of a large set is new to them, as the last are.
            model, rows = self.blank(builder.basis(settings)), builder.rows[-TUNING_ROWS:]
            problem = build_problem(
                model, local_blocks(model, rows, threads), rows, self._whitenings
            )
            return Trial.of(problem, builder.held or rows)

        trials = list(ordered_map(trial, self._builders, threads))
        search = Search(trials, self.solver, settings.calibration, TOL, TIME_SHARE)
        return Tuned(settings, search, search.attempt(penalty, [None] * len(trials)))

    def _improve(self, tuned: Tuned, which: slice) -> Tuned:
        directions = moves(self.task, tuned.settings, self.sample.total)[which]
        return replace(tuned, outcome=tuned.search.improve(tuned.outcome, directions))

    @cached_property
    def _builders(self) -> list[BasisBuilder]:
        splits = map(self.sample.split, range(len(self.sample.cutoffs)))
        fields = self.sample.encoder.fields
        return [
            BasisBuilder(rows, fields, self.task, self.seed, held[:SCORED_ROWS], self.solver.clock)
            for rows, held in splits
        ]


def _for_parts(settings: Settings, *known: tuple[Settings, Penalty]) -> Penalty:
    """The last known penalty, with each part's weights from the last kernel that has it."""
    found = {
        name: (penalty.weights[k], penalty.level_weights[k])
        for other, penalty in known
        for k, name in enumerate(part_names(other))
    }
    weights, level_weights = zip(*(found[name] for name in part_names(settings)), strict=True)
    return replace(known[-1][1], weights=weights, level_weights=level_weights)
