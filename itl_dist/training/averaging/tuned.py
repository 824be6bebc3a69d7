"""Tune on folds, weigh networks against the kernel there, and build the members on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from itl_dist._util.progress import TimeBudget
from itl_dist._util.records import Array
from itl_dist._util.threads import ordered_map
from itl_dist.data.rows import Rows
from itl_dist.model.bases.base import SumBasis
from itl_dist.model.kernel_model import KernelModel
from itl_dist.training import defaults
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.builders.network import NetworkTrainer
from itl_dist.training.builders.trees import PartitionPart
from itl_dist.training.builders.trend import TrendPart
from itl_dist.training.final import FinalFit, Member
from itl_dist.training.setup import Setup, Trained, refit_rows
from itl_dist.training.solver.initial_point import initial_point
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.search import Search, scale_regularization
from itl_dist.training.tuning.trials import Attempt, Trial, build_problem, local_blocks
from itl_dist.training.tuning.tuner import Tuned, Tuner

_NETWORK_SHARES = 0.5, 0.25, 0.75
"""Those that held-out rows choose from. The first is taken unless another is clearly better."""
_VALIDATION_TIME, _FINAL_TIME = 0.6, 0.85
"""The shares of the time budget by which the folds' networks, and the final ones, are trained."""


def tune_and_average(setup: Setup) -> Trained:
    """The model of a set whose kernel is built on the driver."""
    sample, settings = setup.sample, setup.job.settings
    mix = _Mix(settings.n_members or 1, (settings.network_share or 0.0) * setup.tries_network)
    if len(sample.cutoffs) == 0:
        return _refit(setup, setup.candidates[0], mix, None)
    most = refit_rows(setup.job) if setup.task.calibration_carries_over else defaults.SCARCE_ROWS
    quick = (
        setup.effort.search == "quick" and len(sample.cutoffs) == 1 and not setup.job.split.by_time
    )
    refits = mix != _Mix(1, 0.0) or (len(sample.rows) == sample.total <= most and not quick)
    setup.job.monitor.stage("Tuning on held-out rows")
    folds = [
        setup.context(rows, validation[: defaults.EARLY_STOPPING_ROWS])
        for rows, validation in map(sample.split, range(len(sample.cutoffs) if refits else 1))
    ]
    tuner = Tuner(setup.job, sample.total, folds, setup.blank, setup.solver, setup.tries_network)
    tuned = tuner.run(setup.candidates)
    for trial in tuned.search.trials:
        trial.problem.blocks.release()
    spec = tuned.spec.with_settings(n_trees=tuned.trees)
    if refits:
        mix, attempt = _validate_mix(setup, folds, spec, tuned)
    if settings.regularization is None:
        # A fixed prior would keep λ n. But more rows bear out rarer effects as well.
        growth = sample.total / min(len(folds[0].rows), defaults.TUNING_ROWS)
        spec = replace(spec, regularization=spec.regularization / growth ** (1 if refits else 1.5))
    del tuner, folds
    return _refit(setup, spec, mix, attempt) if refits else _extend(setup, spec, tuned)


@dataclass(frozen=True)
class _Mix:
    """The number of kernel members, and the networks' share of the average."""

    members: int
    network_share: float


def _validate_mix(
    setup: Setup, folds: Sequence[BuildContext], spec: Spec, tuned: Tuned
) -> tuple[_Mix, Attempt]:
    """What to average, and how that average does on the held-out rows."""
    settings, best, history = setup.job.settings, tuned.attempt, setup.history
    varied = setup.learns_kernel and spec.first(PartitionPart) is not None
    members = settings.n_members or (setup.effort.members if varied else 1)
    if members == 1 and not setup.tries_network:
        return _Mix(1, 0.0), best

    def attempt(h: Array) -> Attempt:
        curves = setup.task.curves(setup.anchors.grid, h, np.zeros(len(setup.anchors.grid)))
        return Attempt.of_curves(setup.task, curves, best.validation, settings.calibration)

    def answers(models: Sequence[KernelModel]) -> Array:
        """h on the grid for each fold's validation rows, from the mean of its models."""
        levels = setup.task.unwarp(setup.anchors.grid)
        return np.vstack(
            [
                np.mean(
                    [model.raw(trial.validation.X, levels) for model in models[k :: len(folds)]], 0
                )
                for k, trial in enumerate(tuned.search.trials)
            ]
        )

    each = zip(tuned.search.trials, best.solutions, strict=True)
    kernel = answers([trial.problem.model_at(found.point, found.penalty) for trial, found in each])
    size = tuned.search.trials[0].problem.model.basis.size
    history.add("member", size, best.score)
    for k in range(1, members):
        if setup.solver.budget.past(_VALIDATION_TIME) and not settings.n_members:
            members = k
            break
        built = ordered_map(partial(_kernel, setup, spec, number=k), folds, folds[0].threads)
        models = [_solved(setup, member, fold) for member, fold in zip(built, folds, strict=True)]
        kernel += (answers(models) - kernel) / (k + 1)
        best = attempt(kernel)
        history.add("member", (k + 1) * size, best.score)
    asked = settings.network_share
    if not setup.tries_network or (asked is None and setup.solver.budget.past(_VALIDATION_TIME)):
        return _Mix(members, 0.0), best

    turns = list(enumerate(list(folds) * max(1, _network_count(setup) // len(folds))))
    built = ordered_map(
        lambda turn: _network(setup, spec, turn[1], turn[0], _VALIDATION_TIME),
        turns,
        folds[0].threads,
    )
    models = [_solved(setup, member, fold) for member, (_, fold) in zip(built, turns, strict=True)]
    gap = answers(models) - kernel
    (share, blend), *others = [
        (option, attempt(kernel + option * gap))
        for option in ([asked] if asked else _NETWORK_SHARES)
    ]
    for other, rival in others:
        if rival.beats(blend, 0.5):
            share, blend = other, rival
    kept = asked is not None or blend.beats(best, 0.5)
    history.add("network", members * size + models[0].basis.size, blend.score, kept)
    return (_Mix(members, share), blend) if kept else (_Mix(members, 0.0), best)


def _network_count(setup: Setup) -> int:
    return max(setup.effort.networks, 1)


def _kernel(setup: Setup, spec: Spec, context: BuildContext, number: int) -> Member:
    """A kernel member. After the first, each draws its trees and centres with another seed."""
    if number:
        order = np.random.default_rng([setup.seed, number]).permutation(len(context.rows))
        context = context.reseeded(context.rows[order], number)
    return Member(build_problem(setup.blank(spec.build(context)), context.rows), spec.penalty)


def _network(
    setup: Setup, spec: Spec, context: BuildContext, number: int, time_share: float
) -> Member:
    """A network member, which starts from the network's last layer."""
    design = setup.network_design(len(context.rows), number)
    context = replace(context.reseeded(context.rows, number), budget=setup.solver.budget)
    bare = build_problem(setup.blank(SumBasis((), spec.dtype)), context.rows)
    trainer = NetworkTrainer.of(context, design, bare, spec)
    parts, coefficients = zip(*trainer.terms(trainer.train_on(context, time_share)), strict=True)
    problem = build_problem(setup.blank(SumBasis(parts, spec.dtype)), context.rows)
    start = problem.point_of(replace(problem.model, coefficients=np.vstack(coefficients)))
    trend = spec.only(lambda part: isinstance(part, TrendPart)).penalty
    weights, level_weights = (*trend.weights, 1.0), (*trend.level_weights, 1.0)
    return Member(problem, replace(trend, weights=weights, level_weights=level_weights), start)


def _solved(setup: Setup, member: Member, fold: BuildContext) -> KernelModel:
    """A member's model on the rows of a fold."""
    rows: Rows = fold.rows[-defaults.TUNING_ROWS :]
    problem = replace(member.problem, blocks=local_blocks(member.problem.model, rows, fold.threads))
    start = member.start or initial_point(problem, member.penalty, setup.solver)
    solution = setup.solver.solve(problem, member.penalty, start, defaults.TUNING_TOL)
    return problem.model_at(solution.point, member.penalty)


def _refit(setup: Setup, spec: Spec, mix: _Mix, attempt: Attempt | None) -> Trained:
    """Build every member again, from the held-out rows too."""
    setup.job.monitor.stage("Fitting all rows")
    budget = TimeBudget() if attempt else None  # Tuning has found a number of trees that fits.
    context = setup.context(setup.sample.rows, budget=budget)
    networks = _network_count(setup) if mix.network_share else 0

    def build(number: int) -> Member:
        if number < mix.members:
            return _kernel(setup, spec, context, number)
        return _network(setup, spec, context, number - mix.members, _FINAL_TIME)

    shares = [(1 - mix.network_share) / mix.members] * mix.members
    shares += [mix.network_share / max(networks, 1)] * networks
    members = list(ordered_map(build, range(len(shares)), context.threads))
    model = FinalFit(setup.job, setup.sample, setup.solver).run(members, shares)
    return Trained(model, spec, _chosen(setup, mix), attempt)


def _extend(setup: Setup, spec: Spec, tuned: Tuned) -> Trained:
    """Keep the tuned features, and let the search for λ go on over all rows."""
    setup.job.monitor.stage("Fitting all rows")
    settings, final = setup.job.settings, FinalFit(setup.job, setup.sample, setup.solver)
    validation, best = setup.sample.split(0)[1], tuned.attempt
    with final.loaded(tuned.search.trials[0].problem) as problem:
        if len(validation) > len(best.validation) or setup.sample.total > defaults.REFIT_ROWS:
            trials = [Trial.of(problem, validation)]
            search = Search(trials, setup.solver, settings.calibration, final.tol, 0.9)
            moves = [scale_regularization] if settings.regularization is None else []
            best = search.improve(search.attempt(spec.penalty, best.solutions), moves, 0.003)
        model = final.final_solve(problem, best.solutions[0], validation)
    return Trained(model, spec.with_penalty(model.penalty), _chosen(setup, _Mix(1, 0.0)), best)


def _chosen(setup: Setup, mix: _Mix) -> dict[str, float | str | None]:
    if setup.job.roles.target is None:
        return {}
    settings = setup.job.settings
    # A number would mark a kernel that was given by hand as recorded, and so look for codes.
    members = mix.members if settings.kernel is None else settings.n_members
    # The effort sets the number and the training of the networks.
    return {"n_members": members, "network_share": mix.network_share, "effort": settings.effort}
