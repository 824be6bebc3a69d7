"""The one training loop. Each step adds to an ensemble, and held-out rows judge the result.

The first round of trees is tuned on the driver's sample, with the other parts of the kernel.
Further members, networks and rounds follow, as many as `Amounts` has for the rows.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from itl_dist._util.threads import Background, sharing_threads
from itl_dist.training.all_rows import Trained, on_all_rows
from itl_dist.training.averaging.kernels import with_member
from itl_dist.training.averaging.networks import NetworkSteps
from itl_dist.training.ensemble import Ensemble
from itl_dist.training.folds import Folds
from itl_dist.training.rounds.growth import Rounds
from itl_dist.training.setup import Setup
from itl_dist.training.tuning.tuner import Tuner

Step = Callable[[Ensemble], Ensemble]


def train(setup: Setup) -> Trained:
    """The kernel model of all rows."""
    with Background(setup.threads) as background, closing(Folds.of(setup)) as folds:
        networks = NetworkSteps(folds, background)
        if not setup.networks_need_tuning:
            networks.start(setup.candidates[0])
        with sharing_threads(1):
            ensemble = _first_round(folds)
        networks.start(ensemble.spec)
        for step in _steps(folds, networks):
            ensemble = step(ensemble)
        return on_all_rows(ensemble, folds, background)


def _steps(folds: Folds, networks: NetworkSteps) -> Iterator[Step]:
    """Some rounds run while the networks train, and the rest follow the errors of both."""
    setup, rounds = folds.setup, Rounds(folds)
    for number in range(1, setup.most_members):
        yield partial(with_member, folds, number)
    if setup.grows:
        yield rounds.on_workers
    early = min(setup.rounds_before_networks, setup.most_rounds)
    for number in range(1, early):
        yield partial(rounds.with_round, number)
    yield networks.with_networks
    for number in range(early, setup.most_rounds):
        yield partial(rounds.with_round, number)


def _first_round(folds: Folds) -> Ensemble:
    setup = folds.setup
    if not setup.validates:
        return Ensemble(setup.candidates[0])
    setup.job.monitor.stage("Tuning on held-out rows")
    tuned = Tuner(setup, folds.contexts).run()
    trials, spec = tuned.search.trials, tuned.spec.with_settings(n_trees=tuned.trees)
    each = zip(trials, tuned.attempt.solutions, strict=True)
    kernels = tuple(trial.problem.model_at(found.point, found.penalty) for trial, found in each)
    for trial in trials:
        trial.problem.blocks.release()
    if setup.job.settings.regularization is None:
        # A fixed prior would keep λ n. But more rows bear out rarer effects as well.
        growth = folds.growth ** (1 if setup.rebuilds else 1.5)
        spec = replace(spec, regularization=spec.regularization / growth)
    setup.history.add("kernel", kernels[0].basis.size, tuned.attempt.score)
    return Ensemble(spec, kernels=kernels, tuned=tuned, attempt=tuned.attempt)
