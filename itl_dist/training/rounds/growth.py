"""The rounds after the first. Workers grow trees on an ensemble's errors, and L-BFGS goes on."""

from dataclasses import dataclass, replace
from functools import cached_property

from itl_dist.training.averaging.kernels import kernel_member
from itl_dist.training.builders.trees import TreePart
from itl_dist.training.ensemble import Ensemble
from itl_dist.training.folds import Folds
from itl_dist.training.rounds.stage import TIME_SHARE, Stage, Stages, terms_of
from itl_dist.training.rounds.trees import TreeRound
from itl_dist.training.tuning.search import scale_regularization


@dataclass
class Rounds:
    """Adds rounds until one gains too little."""

    folds: Folds
    _ended: bool = False

    def with_round(self, number: int, ensemble: Ensemble) -> Ensemble:
        """The ensemble after ``number`` further rounds, if the last of them pays."""
        setup = self.folds.setup
        asked = setup.job.settings.n_rounds is not None
        if self._ended or setup.solver.budget.past(TIME_SHARE - 0.15):
            return ensemble
        if number == 1:
            setup.job.monitor.stage("Growing the kernel")
        before = self._staged(ensemble)
        stage, sizes = self._with_trees(before, number)
        rival = ensemble.attempt or stage.attempt
        gain = 1 - stage.attempt.score / rival.score if rival.score else 0.0
        kept = asked or gain > 0
        setup.history.add("trees", stage.model.basis.size, stage.attempt.score, kept)
        self._ended = not kept or (
            not asked and gain < setup.effort.least_gain and number >= setup.rounds_before_networks
        )
        if not kept:
            return ensemble if ensemble.networks else before
        return replace(_of_stage(before, stage), rounds=ensemble.rounds + 1, tree_sizes=sizes)

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.folds.setup, self.folds.blocks(0), self.folds.validation)

    def _staged(self, ensemble: Ensemble) -> Ensemble:
        """The ensemble as one stage. That depends on its spec, and not on the way it was tuned."""
        setup, stage = self.folds.setup, ensemble.stage
        iterations = setup.effort.round_iterations
        if stage is None:
            member = kernel_member(setup, ensemble.spec, 0, self.folds.contexts[0])
            for_sample = scale_regularization(member.penalty, 1 / self.folds.growth)
            model = self.folds.solved(replace(member, penalty=for_sample), 0)
            stage = self._stages.solve(terms_of(model), member.penalty, model.bias, iterations)
        if ensemble.networks:
            model = ensemble.with_networks([stage.model])
            terms = [replace(term, judged=term.basis.sparse) for term in terms_of(model)]
            stage = self._stages.solve(terms, stage.solution.penalty, model.bias, 1)
        return _of_stage(ensemble, stage)

    def _with_trees(self, ensemble: Ensemble, number: int) -> tuple[Stage, tuple[float, ...]]:
        """The stage with one more round of trees, and the sizes of tree for the round after."""
        setup, stage = self.folds.setup, ensemble.stage
        assert stage is not None
        parts = [
            replace(part, weight=part.weight * setup.job.split.round_tree_weight)
            for part in ensemble.spec.parts
            if isinstance(part, TreePart)
        ]
        trees = TreeRound(self._stages, stage, self.folds.contexts[0], parts, number)
        terms, sizes = trees.run(ensemble.tree_sizes or (1.0,) * len(parts))
        solution, iterations = stage.solution, setup.effort.round_iterations
        terms = [*terms_of(stage.model), *terms]
        return self._stages.solve(terms, solution.penalty, solution.point.bias, iterations), sizes


def _of_stage(ensemble: Ensemble, stage: Stage) -> Ensemble:
    return replace(
        ensemble,
        stage=stage,
        kernels=(stage.model,),
        attempt=stage.attempt,
        networks=(),
        network_models=(),
    )
