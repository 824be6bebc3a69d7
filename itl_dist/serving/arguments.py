"""The body of each route, as a type that follows from the signature of its method."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictInt, create_model

from itl_dist.inference.shapley import MAX_BACKGROUND_ROWS

MAX_ROWS = 10_000
MAX_LEVELS = 1_000
MAX_SAMPLES = 100_000

ROWS = "X", "X_future"
"""The names under which methods take what a body calls ``rows``."""


def _one_or_more(item: Any) -> Any:
    as_list = BeforeValidator(lambda given: given if isinstance(given, list) else [given])
    return Annotated[list[item], Field(min_length=1, max_length=MAX_LEVELS), as_list]


def _rows(row: Any, most: int) -> Any:
    return Annotated[list[row], Field(min_length=1, max_length=most)]


# A number is read through its text, so that "0.5" passes and true does not.
_Number = Annotated[float, BeforeValidator(str)]
_Value = _Number | None

_TYPES: dict[str, Any] = {
    "rows": _rows(Any, MAX_ROWS),
    "background": _rows(Any, MAX_BACKGROUND_ROWS),
    "plan": _rows(dict[str, StrictBool | StrictInt | float | str | None], MAX_ROWS),
    "levels": _one_or_more(_Number),
    "predict_total.levels": _one_or_more(_Number | Literal["mean"]),
    "level": _one_or_more(_Number),
    "explain.level": Annotated[_Number | str, Field(union_mode="left_to_right")],
    "cost_ratio": _one_or_more(_Number),
    "cost_matrix": list[list[_Number]],
    "coverage": _Number,
    "tail": Literal["upper", "lower"],
    "derivative": StrictBool,
    "y": _Number | list[_Value] | list[list[_Value]] | list[list[list[_Value]]],
    "n_samples": Annotated[StrictInt, Field(ge=1, le=MAX_SAMPLES)],
    "n_permutations": StrictInt,
    "random_state": Annotated[StrictInt, Field(ge=0, lt=2**32)],
    "by": _one_or_more(str),
}
"""By an argument's name, or where one method's differs, by both names."""


@functools.cache
def body_type(method: Callable[..., Any]) -> type[BaseModel]:
    """A field for each argument of an estimator's method, with the same default."""
    fields: Any = {}
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        key, default = "rows" if name in ROWS else name, parameter.default
        kind = _TYPES.get(f"{method.__name__}.{key}") or _TYPES[key]
        fields[key] = (
            kind | None if default is None else kind,
            ... if default is parameter.empty else default,
        )
    title = method.__name__.title().replace("_", "")
    return create_model(f"{title}Request", __config__={"extra": "forbid"}, **fields)
