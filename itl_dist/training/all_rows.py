"""The end of the training loop: the ensemble learns from the rows that judged it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import Background, ordered_map, sharing_threads
from itl_dist.calibration.evidence import HeldOut
from itl_dist.model.curves import Curves
from itl_dist.model.fitted import chunks
from itl_dist.model.kernel_model import KernelModel
from itl_dist.training import defaults
from itl_dist.training.averaging.kernels import kernel_member
from itl_dist.training.averaging.networks import network_member, start_training
from itl_dist.training.ensemble import Ensemble, averaged
from itl_dist.training.final import FinalFit
from itl_dist.training.folds import Folds
from itl_dist.training.rounds.networks import Course, TrainedNetwork
from itl_dist.training.rounds.pruning import pruned
from itl_dist.training.rounds.stage import Stage
from itl_dist.training.setup import Setup
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.search import STEP, Search, scale_regularization
from itl_dist.training.tuning.trials import Attempt, Trial
from itl_dist.training.tuning.tuner import Tuned


@dataclass(frozen=True)
class Trained:
    """A solved model, the settings that would fit it again, and its held-out rows' curves.

    ``held_positions`` are those rows' places in the sample.
    """

    kernel: KernelModel
    spec: Spec
    chosen: dict[str, Any]
    held_out: HeldOut | None
    held_positions: Array


@dataclass(frozen=True)
class _Kernels:
    """The members on all rows. If they kept their features, the one before it saw the last rows."""

    models: list[KernelModel]
    spec: Spec
    judged: KernelModel | None = None


def on_all_rows(ensemble: Ensemble, folds: Folds, background: Background) -> Trained:
    """Solve each member on all rows, and average them."""
    setup = folds.setup
    setup.job.monitor.stage("Fitting all rows")
    final = FinalFit(setup.job, setup.sample, setup.solver)
    networks: Callable[[], list[TrainedNetwork]] = partial(list, ensemble.networks)
    if ensemble.networks and setup.validates and final.learns_from_held_rows:
        length = defaults.last_course(setup.sample.held_share)
        course = Course(length * ensemble.network_training, 0.9, defaults.LAST_RATE, True)
        networks = start_training(background, ensemble.networks, setup, course)
    with sharing_threads(1):
        kernels = _kernels(ensemble, folds, final)
    members = [network_member(setup, kernels.spec, network) for network in networks()]
    folds.close()
    model = averaged(
        kernels.models, final.each(members, not kernels.models), ensemble.network_share
    )
    chosen = _chosen(setup, ensemble) if setup.job.roles.target is not None else {}
    held_out = _held_out(ensemble, setup, kernels.judged)
    most = len(held_out or ()) if len(folds) == 1 else defaults.JUDGED_ROWS
    positions = [np.flatnonzero(setup.sample.folds == k)[:most] for k in range(len(folds))]
    return Trained(model, kernels.spec, chosen, held_out, np.concatenate(positions))


def _kernels(ensemble: Ensemble, folds: Folds, final: FinalFit) -> _Kernels:
    setup, spec = folds.setup, ensemble.spec
    if ensemble.networks and ensemble.network_share == 1:
        return _Kernels([], spec, None if setup.rebuilds else ensemble.kernels[0])
    if ensemble.stage is not None:
        folds.blocks(0).use(ensemble.stage.model.basis)
        return _grown(setup, spec, ensemble.stage)
    if ensemble.tuned is not None and not setup.rebuilds:
        return _extended(setup, spec, ensemble.tuned, final)
    budget = TimeBudget() if setup.validates else None  # Tuning found a number of trees that fits.
    context = setup.context(setup.sample.rows, budget=budget)
    build = partial(kernel_member, setup, spec, context=context)
    members = list(ordered_map(build, range(ensemble.members), context.threads))
    return _Kernels(final.each(members), spec)


def _grown(setup: Setup, spec: Spec, stage: Stage) -> _Kernels:
    """Let the rounds' solve converge, since the calibration must be that of such a solve."""
    final = FinalFit(setup.job, setup.sample, setup.solver, defaults.ROUND_TOL)
    search, attempt = (
        replace(stage.search, tol=final.tol, time_share=0.9, max_iter=None),
        stage.attempt,
    )
    if setup.validates:
        attempt = search.attempt(stage.solution.penalty, [stage.solution])
        if stage.attempt.beats(attempt, 1.0):
            attempt = _with_lower_weights(search, attempt)
    model = pruned(final.final_solve(stage.problem, attempt.solutions[0]), defaults.PRUNED_SHARE)
    return _Kernels([model], spec, Stage(search, attempt).model)


def _with_lower_weights(search: Search, best: Attempt) -> Attempt:
    """After a solve has overfitted, lower all parts' weights for as long as held-out rows gain."""
    while not search.solver.budget.past(search.time_share):
        penalty = best.solutions[0].penalty
        lower = replace(penalty, weights=tuple(weight / STEP for weight in penalty.weights))
        if not (found := search.attempt(lower, best.solutions)).beats(best, 1.0):
            break
        best = found
    return best


def _extended(setup: Setup, spec: Spec, tuned: Tuned, final: FinalFit) -> _Kernels:
    """Keep the tuned features, and let the search for λ go on if it has not seen every row."""
    settings, trial, best = setup.job.settings, tuned.search.trials[0], tuned.attempt
    with final.loaded(trial.problem) as problem:
        if not setup.tunes_on_all_rows:
            trials = [Trial(problem, trial.validation, trial.features)]
            search = Search(trials, setup.solver, settings.calibration, final.tol, 0.9)
            moves = [scale_regularization] if settings.regularization is None else []
            best = search.improve(search.attempt(spec.penalty, best.solutions), moves, 0.003)
        solution = best.solutions[0]
        model = final.final_solve(problem, solution)
    judged = problem.model_at(solution.point, solution.penalty)
    return _Kernels([model], spec.with_penalty(model.penalty), judged)


def _held_out(ensemble: Ensemble, setup: Setup, judged: KernelModel | None) -> HeldOut | None:
    if not setup.validates or ensemble.attempt is None:
        return None
    if judged is None:
        return HeldOut(ensemble.attempt.validation, ensemble.attempt.curves)
    rows, model = setup.sample.held(0), ensemble.with_networks([judged])
    curves = ordered_map(model.curves, chunks(rows.X), setup.threads)
    return HeldOut(rows, Curves.join(list(curves)))


def _chosen(setup: Setup, ensemble: Ensemble) -> dict[str, Any]:
    settings = setup.job.settings
    # A number would mark a kernel that was given by hand as recorded, and so look for codes.
    free = settings.kernel is None
    return {
        "n_members": ensemble.members if free else settings.n_members and ensemble.members,
        "n_rounds": ensemble.rounds if free else settings.n_rounds and ensemble.rounds,
        "network_share": ensemble.network_share,
        "network_training": ensemble.network_training if ensemble.network_share else None,
        "effort": settings.effort,  # It sets the number and the design of the networks.
    }
