"""One version of a model, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa

from itl_dist._util.errors import InputError
from itl_dist._util.notices import Notices, collected
from itl_dist.data.encoder import Column
from itl_dist.estimators import estimator_of
from itl_dist.estimators.answers import AnswerMethod, answer_methods
from itl_dist.estimators.forecaster import FORECAST
from itl_dist.forecasting.forecaster import Forecaster
from itl_dist.inference.predictor import Encoded, Predictor, check_levels
from itl_dist.model.fitted import Fitted
from itl_dist.serving.arguments import MAX_LEVELS, MAX_ROWS, MAX_SAMPLES, body_type
from itl_dist.serving.limits import LIMITS, Size
from itl_dist.serving.replies import Answers, InputColumn, ModelDescription
from itl_dist.serving.request import MAX_BYTES, RequestError, parse_request
from itl_dist.serving.results import column_names, table_of
from itl_dist.serving.rows import encode_rows, rows_table

MOST_LISTED = 50
LEAST_ROWS_EACH = 5
"""Categories that are more, or on average rarer, than these may be names or addresses."""


@dataclass(frozen=True)
class Call:
    """A valid request for one method, with the names of its ``columns`` and its ``size``."""

    method: str
    arguments: dict[str, Any]
    columns: list[str]
    size: Size


@dataclass(frozen=True)
class ServedModel:
    """A model with its number in a registry, if it came from one.

    A request takes one of these and uses no other, so no answer mixes two versions.
    """

    fitted: Fitted
    version: int | None

    @classmethod
    def warmed_up(cls, model: Fitted, version: int | None) -> "ServedModel":
        """Give each of the task's answers first, so that no request waits for Numba to compile."""
        served, example = cls(model, version), model.example()
        levels = np.atleast_1d(check_levels(model, None)[0])
        for X in (example, example.repeat(2, axis=0)):
            served.predictor.answer(X, levels)
        for name in {"mean", "score"} & model.task.answers.keys():
            model.task.answers[name](model.model, example)
        for column in model.inputs.columns:
            if column.effects:  # The first search builds the index of its values.
                column.known.find(column.known.values[:1])
        for name in served.methods:
            body_type(served.function(name))
        return served

    @cached_property
    def predictor(self) -> Predictor:
        """Reads rows."""
        return Predictor.of(self.fitted)

    @cached_property
    def estimator(self) -> Any:
        """Answers. Requests run side by side, so each has one thread."""
        return estimator_of(self.fitted).set_params(n_jobs=1)

    @cached_property
    def methods(self) -> dict[str, AnswerMethod]:
        """The estimator's methods that give answers, and for which the task has what they need."""
        each = answer_methods(type(self.estimator)).items()
        return {name: it for name, it in each if it.needs in (None, *self.fitted.task.answers)}

    def function(self, method: str) -> Callable[..., Any]:
        """A method, as its class defines it."""
        return getattr(type(self.estimator), method)

    def call_of(self, method: str, body: bytes) -> Call:
        """The request in a body, if this model has the method and the request is within limits."""
        if method not in self.methods:
            routes = ", ".join(f"/{name}" for name in self.methods)
            raise RequestError(f"this model has no {method}: its routes are POST {routes}", 404)
        arguments = parse_request(body, body_type(self.function(method)))
        columns = column_names(self.fitted, self.methods[method], arguments)
        size = Size.of(self.methods[method].work, self.fitted, arguments, len(columns))
        return Call(method, arguments, columns, size)

    def answer(self, call: Call) -> Answers:
        """The reply: the result of the estimator's own method."""
        function, arguments = self.function(call.method), dict(call.arguments)
        rows, row_notices = arguments.pop("rows", None), Notices()
        if rows is not None:
            name = "X_future" if "plan" in arguments else "X"
            arguments[name], row_notices = self._inputs(rows, arguments.get("by") or [])
        if arguments.get("background"):
            arguments["background"] = self._background(arguments["background"])
        try:
            with collected() as notices:
                result = function(self.estimator, **arguments)
        except InputError:
            if isinstance(arguments.get("X"), pa.Table):
                encode_rows(self.predictor, rows)  # If a row is at fault, this says which.
            raise
        messages = [*map(str, notices), *row_notices.messages()]
        table: Any = table_of(self.fitted, result, call.columns)
        return cast(Answers, {"version": self.version, **table, "notices": messages})

    def describe(self, problem: str | None) -> ModelDescription:
        """The reply to ``GET /model``."""
        model, schema = self.fitted, self.predictor.schema
        default, works = check_levels(model, None)[0], {it.work for it in self.methods.values()}
        limits = {
            "bytes": MAX_BYTES,
            "rows": MAX_ROWS,
            "levels": MAX_LEVELS,
            "samples": MAX_SAMPLES,
        }
        return {
            "version": self.version,
            "task": FORECAST if isinstance(model, Forecaster) else model.task.name,
            "target": schema.target,
            "targets": list(schema.targets),
            "training_rows": model.summary["rows"],
            "inputs": [_describe(column, model.summary["rows"]) for column in model.inputs.columns],
            "methods": list(self.methods),
            "default_level": float(default),
            "valid_levels": model.task.allows(default)[1],
            "limits": limits | {work: LIMITS[work][0] for work in LIMITS if work in works},
            "problem": problem,
        }

    def _inputs(self, rows: list[Any], by: list[str]) -> tuple[Any, Notices]:
        """A forecaster reads a whole table, whose other columns it may need."""
        if isinstance(self.fitted, Forecaster):
            return rows_table(self.predictor, rows, [*self.fitted.columns.fixed, *by]), Notices()
        matrix, notices = encode_rows(self.predictor, rows)
        return Encoded(matrix), notices

    def _background(self, rows: list[Any]) -> Any:
        try:
            return rows_table(self.predictor, rows)
        except RequestError as error:
            raise RequestError(f"background: {error}", column=error.column) from None


def _describe(column: Column, rows: int) -> InputColumn:
    described: InputColumn = {"name": column.name, "kind": column.kind}
    most = min(MOST_LISTED, rows / LEAST_ROWS_EACH)
    if column.categories is not None and len(column.categories) <= most and not column.has_rare:
        described["categories"] = column.categories.tolist()
    return described
