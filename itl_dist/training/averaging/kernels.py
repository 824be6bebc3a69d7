"""Further members of the same kernel, each with other trees and centres."""

from dataclasses import replace
from functools import partial

import numpy as np

from itl_dist._util.threads import ordered_map
from itl_dist.training.builders.base import BuildContext
from itl_dist.training.ensemble import Ensemble
from itl_dist.training.final import Member
from itl_dist.training.folds import Folds
from itl_dist.training.setup import Setup
from itl_dist.training.spec import Spec
from itl_dist.training.tuning.trials import build_problem

_TIME_SHARE = 0.6


def with_member(folds: Folds, number: int, ensemble: Ensemble) -> Ensemble:
    """The ensemble with its member of this number, if there is time."""
    setup, contexts = folds.setup, folds.contexts
    if ensemble.tuned is None:
        return replace(ensemble, members=number + 1)
    if setup.solver.budget.past(_TIME_SHARE) and not setup.job.settings.n_members:
        return ensemble
    spec = ensemble.spec.with_penalty(ensemble.tuned.spec.penalty)
    built = ordered_map(partial(kernel_member, setup, spec, number), contexts, contexts[0].threads)
    kernels = *ensemble.kernels, *(folds.solved(member, k) for k, member in enumerate(built))
    attempt = folds.attempt(folds.answers(kernels))
    setup.history.add("member", (number + 1) * kernels[0].basis.size, attempt.score)
    return replace(ensemble, members=number + 1, kernels=kernels, attempt=attempt)


def kernel_member(setup: Setup, spec: Spec, number: int, context: BuildContext) -> Member:
    """A member's features. After the first, each draws its trees and centres with another seed."""
    if number:
        order = np.random.default_rng([setup.seed, number]).permutation(len(context.rows))
        context = context.reseeded(context.rows[order], number)
    return Member(build_problem(setup.blank(spec.build(context)), context.rows), spec.penalty)
