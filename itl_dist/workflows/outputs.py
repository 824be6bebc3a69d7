"""The columns that a prediction or an explanation writes for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from itl_dist._util.errors import InputError
from itl_dist._util.notices import NO_NOTICES, Notices
from itl_dist._util.records import Array
from itl_dist.data.rows import Rows
from itl_dist.inference import answers
from itl_dist.inference.effects import Level, level_name
from itl_dist.inference.predictor import MAX_COLUMNS, check_levels, default_level
from itl_dist.inference.shapley import Explainer, explanation_columns
from itl_dist.model.fitted import Model


@dataclass(frozen=True)
class Output:
    """Named columns, and their values (n, k) as a function of encoded rows and their numbers."""

    names: list[str]
    function: Callable[[Array, Array], Array]
    notices: Notices = NO_NOTICES


class OutputRequest(Protocol):
    """A picklable description of what to write, from which each worker makes the functions."""

    def outputs(self, model: Model) -> list[Output]:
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

    def outputs(self, model: Model) -> list[Output]:
        found = [_at_levels(model, self.levels)] if len(self.levels) else []
        flags = {"mean": self.mean, "probability": self.probability, "score": self.score}
        for name in filter(flags.get, flags):
            found.append(_plain([name], answers.declared(model, name, f"--{name}")))
        for coverage in dict.fromkeys(self.intervals):
            names = _names("low", [coverage]) + _names("high", [coverage])
            found.append(_plain(names, *answers.interval(model, coverage, "--interval")))
        if self.cdf:
            found.append(_cdf(model, list(dict.fromkeys(self.cdf))))
        if self.shortfalls:
            beyond = answers.shortfall(model, self.tail, "--shortfall")
            levels, notices = check_levels(model, list(dict.fromkeys(self.shortfalls)))
            found.append(_plain(_names("shortfall", levels), lambda X: beyond(X, levels), notices))
        if self.samples is not None:
            draw = answers.draws(model, self.samples, self.seed, "--samples")
            _check_count(self.samples, "samples")
            found.append(Output(_names("sample", range(1, self.samples + 1)), draw))
        return found or [_at_levels(model, [default_level(model)])]


@dataclass(frozen=True)
class Explanations:
    """The base and each input's Shapley value, and where they are sampled the largest error."""

    level: Level | None
    background: Rows | None
    orders: int

    def outputs(self, model: Model) -> list[Output]:
        level = answers.default_quantity(model) if self.level is None else self.level
        function, notices = answers.quantity(model, level)
        explainer = Explainer.of(model, function, self.background, self.orders)
        names = explanation_columns(model)
        if explainer.exact:
            return [_plain(names, lambda X: explainer(X)[0], notices)]

        def with_error(X: Array) -> Array:
            values, variances = explainer(X)
            return np.c_[values, np.sqrt(variances.max(axis=1))]

        return [_plain([*names, "standard_error"], with_error, notices)]


def check_outputs(model: Model, request: OutputRequest, keep: Sequence[str]) -> list[Output]:
    """The request's outputs, if all can be written beside the kept columns."""
    outputs = request.outputs(model)
    names = {name for output in outputs for name in output.names}
    _check_count(len(names), "columns")
    if clash := [name for name in keep if name in names]:
        raise InputError(f"the kept column {clash[0]!r} has the name of a prediction")
    return outputs


def _at_levels(model: Model, asked: Sequence[float]) -> Output:
    levels, notices = check_levels(model, list(dict.fromkeys(asked)))
    _check_count(len(levels), "levels")
    names = [level_name(model, level) for level in levels]
    return _plain(names, lambda X: model.answer(X, levels), notices)


def _cdf(model: Model, targets: list[float]) -> Output:
    of = answers.distribution(model, "--cdf")
    return _plain(_names("cdf", targets), lambda X: of(X).cdf(np.tile(targets, (len(X), 1))))


def _plain(
    names: list[str], function: answers.RowFunction, notices: Notices = NO_NOTICES
) -> Output:
    return Output(names, lambda X, _: function(X).reshape(len(X), len(names)), notices)


def _names(prefix: str, numbers: Sequence[float] | Array) -> list[str]:
    return [prefix + np.format_float_positional(number + 0.0, trim="-") for number in numbers]


def _check_count(count: int, what: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{count:,} {what} were asked, and the limit is {MAX_COLUMNS:,}")
