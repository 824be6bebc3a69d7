"""Which function exports a record, and the error for a record that has none."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from itl_dist._util.errors import InputError
from itl_dist._util.records import RECORDS

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])


class Dispatcher(Generic[Result]):
    """One function for each class of the first argument, which is a ``kind`` of record.

    Each function stands for the record's ``methods``. Unlike with `functools.singledispatch`, a
    subclass that overrides one of those does not inherit the function, and is refused.
    """

    def __init__(self, kind: str, *methods: str) -> None:
        self.kind, self.methods = kind, methods
        self.functions: dict[type, Callable[..., Result]] = {}

    def register(self, cls: type) -> Callable[[Function], Function]:
        """A decorator for the function that exports this class."""

        def add(function: Function) -> Function:
            self.functions[cls] = function
            return function

        return add

    def function_for(self, cls: type) -> Callable[..., Result]:
        """The function for a class, or an error that gives the name of its record."""
        for base in cls.__mro__:
            if base in self.functions:
                return self.functions[base]
            if any(method in vars(base) for method in self.methods):
                break
        name = next((name for name, known in RECORDS.items() if known is cls), cls.__name__)
        raise InputError(f"the {self.kind} {name!r} cannot be exported to ONNX")

    def __call__(self, record: Any, *arguments: Any) -> Result:
        return self.function_for(type(record))(record, *arguments)
