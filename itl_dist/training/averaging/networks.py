"""Networks as members of the average: their share in it, and how long they are worth training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itl_dist._util.threads import Background, ordered_map
from itl_dist.model.bases.base import SumBasis
from itl_dist.training import defaults
from itl_dist.training.builders.monotone import MonotonePart
from itl_dist.training.builders.network import NetworkTrainer
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.ensemble import Ensemble
from itl_dist.training.final import Member
from itl_dist.training.folds import Folds
from itl_dist.training.rounds.networks import Course, TrainedNetwork, train_networks
from itl_dist.training.setup import Setup
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.trials import build_problem

_SHARES = 0.5, 0.25, 0.75, 1.0
"""Those that held-out rows choose from. Each must be clearly better than the earlier ones."""
_LATEST_START = 0.5
"""The share of the time budget after which no network is trained unless it is asked for."""


@dataclass
class NetworkSteps:
    """Trains the networks of a fit beside its other steps, and adds them to its ensemble."""

    folds: Folds
    background: Background
    _trained: Callable[[], list[TrainedNetwork]] | None = None

    def start(self, spec: Spec) -> None:
        """Begin to train, unless that has begun or the fit has no networks."""
        setup = self.folds.setup
        if self._trained is None and setup.tries_network and not self._is_late:
            count = len(self.folds) * max(1, setup.amounts.networks // len(self.folds))
            self._trained = start_training(
                self.background,
                [self._untrained(spec, number) for number in range(count)],
                setup,
                Course(1.0, time_share=0.55),
            )

    def with_networks(self, ensemble: Ensemble) -> Ensemble:
        """The ensemble with the networks if they pay, trained for longer the more they pay."""
        setup, settings = self.folds.setup, self.folds.setup.job.settings
        if self._trained is None or (self._is_late and not self.background.runs_at_once):
            return ensemble
        blended = self._blended(ensemble, self._trained())
        training = settings.network_training or self._training(ensemble, blended)
        if blended is ensemble or training <= 1:
            return blended
        course = Course(training - 1, time_share=0.75)
        networks = start_training(self.background, blended.networks, setup, course)()
        longer = replace(self._blended(ensemble, networks, blended), network_training=training)
        return longer if longer.networks == tuple(networks) else blended

    @property
    def _is_late(self) -> bool:
        setup = self.folds.setup
        return setup.solver.budget.past(_LATEST_START) and setup.job.settings.network_share is None

    def _untrained(self, spec: Spec, number: int) -> TrainedNetwork:
        setup, fold = self.folds.setup, number % len(self.folds)
        context, rows = self.folds.contexts[fold], self.folds.training_rows
        bare = build_problem(setup.blank(SumBasis((), spec.dtype)), context.rows)
        design = setup.network_design(rows, number)
        trainer = NetworkTrainer.of(context.reseeded(context.rows, number), design, bare, spec)
        return TrainedNetwork(trainer, self.folds.blocks(fold), rows, trainer.initial_state())

    def _training(self, before: Ensemble, after: Ensemble) -> float:
        setup = self.folds.setup
        if (
            before.attempt is None
            or after.attempt is None
            or setup.solver.budget.past(_LATEST_START)
        ):
            return 1.0
        gain = 1 - after.attempt.score / before.attempt.score if before.attempt.score else 0.0
        return defaults.network_training(gain, setup.sample.total, setup.job.split.by_time)

    def _blended(
        self, ensemble: Ensemble, networks: Sequence[TrainedNetwork], rival: Ensemble | None = None
    ) -> Ensemble:
        """The ensemble with these networks, unless it does no better than its ``rival``."""
        folds, settings, rival = self.folds, self.folds.setup.job.settings, rival or ensemble
        models = []
        for number, network in enumerate(networks):
            fold = number % len(folds)
            models.append(folds.solved(network_member(folds.setup, ensemble.spec, network), fold))
        found = replace(ensemble, networks=tuple(networks), network_models=tuple(models))
        if rival.attempt is None or not folds.setup.validates:
            return replace(found, network_share=settings.network_share or 0.5)
        kernel = folds.answers(ensemble.kernels)
        gap = folds.answers(models) - kernel
        shares = [settings.network_share] if settings.network_share else _SHARES
        attempts = ordered_map(
            lambda share: folds.attempt(kernel + share * gap), shares, folds.setup.threads
        )
        (share, attempt), *others = zip(shares, attempts, strict=True)
        for other, challenger in others:
            if challenger.beats(attempt, 0.5):
                share, attempt = other, challenger
        asked = settings.network_share if rival is ensemble else settings.network_training
        kept = asked is not None or attempt.beats(rival.attempt, 0.5)
        size = ensemble.members * ensemble.kernels[0].basis.size + models[0].basis.size
        folds.setup.history.add("network", size, attempt.score, kept)
        return replace(found, network_share=share, attempt=attempt) if kept else rival


def start_training(
    background: Background, networks: Sequence[TrainedNetwork], setup: Setup, course: Course
) -> Callable[[], list[TrainedNetwork]]:
    """Begin a course of training. The function that is returned waits for its end."""
    train = partial(train_networks, networks, course, setup.solver, background)
    return background.start(train)


def network_member(setup: Setup, spec: Spec, network: TrainedNetwork) -> Member:
    """A network's outputs and what it was trained without, as features that start from there."""
    terms = network.trainer.terms(network.trainer.basis(network.state))
    parts, coefficients = zip(*terms, strict=True)
    problem = build_problem(setup.blank(SumBasis(parts, spec.dtype)), setup.sample.rows)
    start = problem.point_of(replace(problem.model, coefficients=np.vstack(coefficients)))
    known = spec.only(lambda part: isinstance(part, TrendPart))
    if network.trainer.effects is not None:
        known = replace(known, parts=(MonotonePart(name="monotone"), *known.parts))
    penalty = known.penalty
    weights, level_weights = (*penalty.weights, 1.0), (*penalty.level_weights, 1.0)
    return Member(problem, replace(penalty, weights=weights, level_weights=level_weights), start)
