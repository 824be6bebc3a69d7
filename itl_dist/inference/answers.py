"""What a model can say besides its answers at levels, as functions of encoded rows.

Each function here checks a request, and returns what computes it for a chunk of rows.
"""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.utils import check_random_state

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notices
from itl_dist._util.records import Array
from itl_dist.data.columns import listing
from itl_dist.inference.conformal import before_fresh_rows, conformal_reach
from itl_dist.inference.predictor import check_levels, default_level
from itl_dist.model.distribution import Distributions
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.joint import JointModel
from itl_dist.model.tasks.classes import PROBABILITY_OF

RowFunction = Callable[[Array], Array]

_NEEDS = {"probability": "a classifier", "log_probabilities": "a classifier", "score": "level sets"}
"""What has each answer, if not quantiles."""


def declared(model: Model, name: str, asker: str) -> Callable[[Array], Any]:
    """One of the answers that the model's task declares. ``asker`` is for the error."""
    if name not in model.task.answers:
        needed = _NEEDS.get(name, "quantiles")
        raise InputError(f"{asker} needs {needed}, but {model.task.description}")
    return functools.partial(model.task.answers[name], model)


def distribution(model: Model, asker: str) -> Callable[[Array], Distributions]:
    """The rows' distributions, if the model has quantiles. ``asker`` is for the error."""
    return declared(model, "distribution", asker)


def check_coverage(coverage: float) -> None:
    """Refuse a coverage that is no share."""
    if not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
        raise InputError(f"coverage must be strictly between 0 and 1, not {coverage!r}")


def interval(model: Model, coverage: float, asker: str) -> tuple[RowFunction, Notices]:
    """The ends (n, 2) of the central interval, widened to hold any conformal one."""
    distribution(model, asker)
    check_coverage(coverage)
    levels, notices = check_levels(model, [(1 - coverage) / 2, (1 + coverage) / 2])
    if model.conformal is None:
        return lambda X: model.answer(X, levels), notices
    groups, fixed = model.groups, before_fresh_rows(model)
    reaches = conformal_reach(model.conformal, coverage, groups)
    low, high = model.task.bounds or (None, None)
    widest = [-np.inf if low is None else low, np.inf if high is None else high]

    def ends(X: Array) -> Array:
        reach = reaches[groups(X) if groups else np.zeros(len(X), np.intp)][:, None]
        z = np.where(np.isfinite(reach), reach, 0.0) * [-1, 1]
        safe = Distributions.of(fixed, X).quantile(z)
        plain, safe = model.answer(X, levels), np.where(np.isfinite(reach), safe, widest)
        return np.c_[np.minimum(plain, safe)[:, 0], np.maximum(plain, safe)[:, 1]]

    return ends, notices


def shortfall(model: Model, tail: str, asker: str) -> Callable[[Array, Array], Array]:
    """The mean (n, k) of the quantiles beyond the levels, which are the second argument."""
    of = distribution(model, asker)
    if tail not in ("upper", "lower"):
        raise InputError(f"tail must be 'upper' or 'lower', not {tail!r}")
    return lambda X, levels: of(X).shortfall(ndtri(levels), tail == "upper")


def draws(
    fitted: Fitted, n_samples: int, random_state: Any, asker: str
) -> Callable[[Array, Array], Array]:
    """Draws (n, n_samples), or (n, n_samples, targets). The second argument numbers the rows."""
    each = [distribution(model, asker) for model in fitted.models]
    seed = seed_for(n_samples, random_state)

    def draw(X: Array, rows: Array) -> Array:
        random, shape = np.random.default_rng([seed, *rows[:1]]), (len(X), n_samples)
        if not isinstance(fitted, JointModel):
            return each[0](X).quantile(random.standard_normal(shape))
        scores = fitted.copula.scores(random, shape)
        return np.stack([of(X).quantile(scores[..., k]) for k, of in enumerate(each)], axis=2)

    return draw


def seed_for(n_samples: int, random_state: Any) -> int:
    """The seed of a valid request for draws."""
    if not isinstance(n_samples, numbers.Integral) or n_samples < 1:
        raise InputError(f"n_samples must be a positive integer, not {n_samples!r}")
    try:
        if not isinstance(random_state, np.random.Generator):
            random_state = check_random_state(random_state)
        return int.from_bytes(random_state.bytes(16))
    except ValueError as error:
        raise InputError(f"random_state: {error}") from None


def class_levels(model: Model) -> list[str]:
    """For a model of many classes, the name of each one's probability."""
    return [name for name in model.task.answers if name.startswith(PROBABILITY_OF)]


def default_quantity(model: Model) -> float | str:
    """What is explained unless the user says: a classifier's probability, or the usual level."""
    return model.task.default_answer or default_level(model)


def quantity(model: Model, level: Any) -> tuple[RowFunction, Notices]:
    """One number (n,) a row: "mean", "probability", a class's, or the answer at a level.

    A classifier's answer counts as 1 for the positive class, and 0 for the other.
    """
    if isinstance(level, str) and level in ("mean", "probability"):
        function = declared(model, level, f"the level {level!r}")
        return function, model.task.answer_notices(None)
    if isinstance(level, str) and level.startswith(PROBABILITY_OF):
        if level not in model.task.answers:
            known = [name for name in model.task.answers if name.startswith("probability")]
            raise InputError(f"the level {level!r} is none of this model's: {listing(known)}")
        return declared(model, level, level), NO_NOTICES
    if not isinstance(level, numbers.Real):
        raise InputError(f"a level must be one number, 'mean' or 'probability', not {level!r}")
    levels, notices = check_levels(model, [float(level)])
    return lambda X: model.task.answer_as_number(model.curves(X), levels)[:, 0], notices
