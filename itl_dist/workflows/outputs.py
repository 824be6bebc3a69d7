"""The columns that a prediction or an explanation writes for each row."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notices
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.inference import answers, classes
from itl_dist.inference.effects import Level, level_name
from itl_dist.inference.explanations import explainer_for
from itl_dist.inference.predictor import MAX_COLUMNS, check_levels, default_level
from itl_dist.inference.shapley import explanation_columns
from itl_dist.model.fitted import Fitted, Model
from itl_dist.model.tasks.classes import PROBABILITY_OF


@dataclass(frozen=True)
class Output:
    """Named columns, and their values (n, k) as a function of encoded rows and their numbers.

    ``check`` gives any notices about those values.
    """

    names: list[str]
    function: Callable[[Array, Array], Array]
    notices: Notices = NO_NOTICES
    check: Callable[[Array], Notices] = lambda values: NO_NOTICES


class OutputRequest(Protocol):
    """A picklable description of what to write, from which each worker makes the functions."""

    def outputs(self, fitted: Fitted) -> list[Output]:
        """The outputs, if the model can give them."""


@dataclass(frozen=True)
class Predictions:
    """The flags of ``itl predict``. If none asks for anything, the model's default level is."""

    levels: Sequence[float] = ()
    mean: bool = False
    intervals: Sequence[float] = ()
    cdf: Sequence[float] = ()
    shortfalls: Sequence[float] = ()
    tail: str = "upper"
    samples: int | None = None
    seed: int = 0
    probability: bool = False
    score: bool = False
    set_coverage: float | None = None
    cost_matrix: Any = None

    def outputs(self, fitted: Fitted) -> list[Output]:
        found = _for_each_target(fitted, self._of_target)
        if self.samples is not None:
            found.append(_samples(fitted, self.samples, self.seed))
        return found or _for_each_target(fitted, lambda it: [_at_levels(it, [default_level(it)])])

    def _of_target(self, model: Model) -> list[Output]:
        found = [_at_levels(model, self.levels)] if len(self.levels) else []
        tails, check = model.task.answer_notices(None), model.task.answer_notices
        if self.mean:
            found.append(_plain(["mean"], answers.declared(model, "mean", "--mean"), tails))
        if self.probability and answers.class_levels(model):
            chances = classes.probabilities(model, "--probability")
            found.append(_plain(_class_names(model, PROBABILITY_OF), chances))
        elif self.probability:
            found.append(
                _plain(["probability"], answers.declared(model, "probability", "--probability"))
            )
        if self.score:
            found.append(_plain(["score"], answers.declared(model, "score", "--score")))
        if self.cost_matrix is not None:
            cheapest = classes.cheapest(model, self.cost_matrix, "--cost-matrix")
            found.append(_plain(["cheapest"], cheapest))
        if self.set_coverage is not None:
            members = classes.sets(model, self.set_coverage, "--set")
            found.append(_plain(_class_names(model, "in_set_"), members))
        for coverage in dict.fromkeys(self.intervals):
            names = numbered("low", [coverage]) + numbered("high", [coverage])
            ends = _plain(names, *answers.interval(model, coverage, "--interval"))
            found.append(replace(ends, check=check))
        if self.cdf:
            found.append(_cdf(model, list(dict.fromkeys(self.cdf))))
        if self.shortfalls:
            beyond = answers.shortfall(model, self.tail, "--shortfall")
            levels, notices = check_levels(model, list(dict.fromkeys(self.shortfalls)))
            notices += tails if self.tail == "upper" else NO_NOTICES
            means = _plain(numbered("shortfall", levels), lambda X: beyond(X, levels), notices)
            found.append(replace(means, check=check))
        return found


@dataclass(frozen=True)
class Explanations:
    """The base and each input's Shapley value, and where they are sampled the largest error."""

    level: Level | None
    background: Rows | None
    orders: int

    def outputs(self, fitted: Fitted) -> list[Output]:
        return _for_each_target(fitted, self._of_target)

    def _of_target(self, model: Model) -> list[Output]:
        explainer, notices = explainer_for(model, self.level, self.background, self.orders)
        names = explanation_columns(model)
        if explainer.exact:
            return [_plain(names, lambda X: explainer(X)[0], notices)]

        def with_error(X: Array) -> Array:
            values, variances = explainer(X)
            return np.c_[values, np.sqrt(variances.max(axis=1))]

        return [_plain([*names, "standard_error"], with_error, notices)]


def check_outputs(fitted: Fitted, request: OutputRequest, keep: Sequence[str]) -> list[Output]:
    """The request's outputs, if all can be written beside the kept columns."""
    outputs = request.outputs(fitted)
    names = {name for output in outputs for name in output.names}
    _check_count(len(names), "columns")
    if clash := [name for name in keep if name in names]:
        raise InputError(f"the kept column {clash[0]!r} has the name of a prediction")
    return outputs


def column_prefixes(fitted: Fitted) -> list[str]:
    """What the names of each target's columns start with. One target alone needs nothing."""
    several = len(fitted.models) > 1
    return [f"{model.summary['target']}_" if several else "" for model in fitted.models]


def _for_each_target(fitted: Fitted, outputs: Callable[[Model], list[Output]]) -> list[Output]:
    return [
        replace(output, names=[prefix + name for name in output.names])
        for prefix, model in zip(column_prefixes(fitted), fitted.models, strict=True)
        for output in outputs(model)
    ]


def _samples(fitted: Fitted, count: int, seed: int) -> Output:
    """The columns of one draw stand together."""
    draw = answers.draws(fitted, count, seed, "--samples")
    _check_count(count * len(fitted.models), "samples")
    prefixes = column_prefixes(fitted)
    names = [
        prefix + name for name in numbered("sample", range(1, count + 1)) for prefix in prefixes
    ]

    def flat(X: Array, rows: Array) -> Array:
        return draw(X, rows).reshape(len(X), len(names))

    return Output(names, flat, check=fitted.task.answer_notices)


def _class_names(model: Model, prefix: str) -> list[str]:
    return [prefix + text for text in classes.classes_of(model)[1]]


def _at_levels(model: Model, asked: Sequence[float]) -> Output:
    levels, notices = check_levels(model, list(dict.fromkeys(asked)))
    _check_count(len(levels), "levels")
    names = [level_name(model, level) for level in levels]
    output = _plain(names, lambda X: model.answer(X, levels), notices)
    return replace(output, check=model.task.answer_notices)


def _cdf(model: Model, targets: list[float]) -> Output:
    of = answers.distribution(model, "--cdf")
    names, notices = numbered("cdf", targets), model.task.answer_notices(np.array(targets))
    return _plain(names, lambda X: of(X).cdf(np.tile(targets, (len(X), 1))), notices)


def _plain(
    names: list[str], function: answers.RowFunction, notices: Notices = NO_NOTICES
) -> Output:
    return Output(names, lambda X, _: function(X).reshape(len(X), len(names)), notices)


def numbered(prefix: str, numbers: Iterable[Any]) -> list[str]:
    """A column's name for each number, as in ``low0.9``."""
    return [prefix + np.format_float_positional(number + 0.0, trim="-") for number in numbers]


def _check_count(count: int, what: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{count:,} {what} were asked, and the limit is {MAX_COLUMNS:,}")
