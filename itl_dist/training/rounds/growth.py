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

    def on_workers(self, ensemble: Ensemble) -> Ensemble:
        """The first round as a stage, which depends on its spec and not on how that was tuned."""
        setup, folds = self.folds.setup, self.folds
        setup.job.monitor.stage("Growing the kernel")
        member = kernel_member(setup, ensemble.spec, 0, folds.contexts[0])
        for_sample = scale_regularization(member.penalty, 1 / folds.growth)
        model = folds.solved(replace(member, penalty=for_sample), 0)
        iterations = setup.effort.round_iterations
        stage = self._stages.solve(terms_of(model), member.penalty, model.bias, iterations)
        return _of_stage(ensemble, stage)

    def with_round(self, number: int, ensemble: Ensemble) -> Ensemble:
        """The ensemble after ``number`` further rounds, if the last of them pays."""
        setup, asked = self.folds.setup, self.folds.setup.job.settings.n_rounds is not None
        if self._ended or setup.solver.budget.past(TIME_SHARE - 0.15):
            return ensemble
        stage, sizes = self._with_trees(self._joined(ensemble), ensemble, number)
        rival = ensemble.attempt or stage.attempt
        gain = 1 - stage.attempt.score / rival.score if rival.score else 0.0
        kept = asked or gain > 0
        setup.history.add("trees", stage.model.basis.size, stage.attempt.score, kept)
        self._ended = not asked and gain < setup.effort.least_gain
        if not kept:
            return ensemble
        return replace(_of_stage(ensemble, stage), rounds=ensemble.rounds + 1, tree_sizes=sizes)

    @cached_property
    def _stages(self) -> Stages:
        return Stages(self.folds.setup, self.folds.blocks(0), self.folds.validation)

    def _joined(self, ensemble: Ensemble) -> Stage:
        """The ensemble as one stage, in which its trees may not win back the networks' share."""
        stage = ensemble.stage
        assert stage is not None
        if not ensemble.networks:
            return stage
        model = ensemble.with_networks([stage.model])
        terms = [replace(term, judged=term.basis.sparse) for term in terms_of(model)]
        return self._stages.solve(terms, stage.solution.penalty, model.bias, 1)

    def _with_trees(
        self, stage: Stage, ensemble: Ensemble, number: int
    ) -> tuple[Stage, tuple[float, ...]]:
        """The stage with one more round of trees, and the sizes of tree for the round after."""
        setup = self.folds.setup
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
