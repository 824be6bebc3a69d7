"""The bodies of the server's replies. The OpenAPI schemas are made from these types."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class Answers(TypedDict):
    """Answers by row, then by column. The version is null without a registry.

    Totals have an index: each row's value, or values, of the columns that they are by.
    """

    version: int | None
    columns: list[str]
    predictions: list[list[float | str | bool | None]]
    index: NotRequired[list[Any]]
    index_names: NotRequired[list[str]]
    notices: list[str]


class Error(TypedDict):
    """Why a request was refused, and any row (counted from 0) and column at fault."""

    error: str
    row: int | None
    column: str | None


class Health(TypedDict):
    """The server is stale while it cannot load the registry's current version."""

    status: Literal["ok", "stale"]
    version: int | None


class InputColumn(TypedDict):
    """An input of the model. Its categories are listed only if they are few and common."""

    name: str
    kind: str
    categories: NotRequired[list[str]]


class ModelDescription(TypedDict):
    """The served model, and the problem that makes it stale, if there is one."""

    version: int | None
    task: str
    target: str | None
    targets: list[str]
    training_rows: int
    inputs: list[InputColumn]
    methods: list[str]
    default_level: float
    valid_levels: str
    limits: dict[str, int]
    problem: str | None
