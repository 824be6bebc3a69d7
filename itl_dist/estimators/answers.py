"""The mark on each method that gives answers, from which the server makes its routes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])
Work = Literal["answers", "integrals", "explanations", "scenarios"]


@dataclass(frozen=True)
class AnswerMethod:
    """What a method needs of a model, and what its result holds.

    Attributes
    ----------
    needs
        The one of the task's `answers` without which the method fails.
    column
        What the names of its columns start with, if not the task's prefix. A frame has its own.
    over
        The argument for whose values it gives a column each, or "classes", or "inputs".
    work
        What its time goes into.
    """

    needs: str | None = None
    column: str | None = None
    over: str | None = None
    work: Work = "answers"

    def __call__(self, method: Method) -> Method:
        vars(method)["answer"] = self
        return method


def answer_methods(kind: type) -> dict[str, AnswerMethod]:
    """By name, the methods of an estimator's class that give answers."""
    methods = inspect.getmembers(kind, inspect.isfunction)
    return {name: method.answer for name, method in methods if hasattr(method, "answer")}
