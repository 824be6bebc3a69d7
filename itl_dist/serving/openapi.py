"""An OpenAPI 3.1 description of the routes, whose rows have the served model's columns."""

import inspect
from collections.abc import Callable
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, create_model

from itl_dist import __version__
from itl_dist.serving.arguments import MAX_ROWS, body_type
from itl_dist.serving.replies import Answers, Error, Health, InputColumn, ModelDescription
from itl_dist.serving.served import ServedModel

_BAD_REQUESTS = {
    400: "The body is not JSON.",
    413: "The request is over a limit on its size.",
    422: "A row or an argument cannot be used.",
}
_WRONG_TOKEN = {401: "The token is absent or wrong."}
_NOT_LOCAL = {403: "The Host or the Origin header is not a loopback address."}


def openapi(model: ServedModel, needs_token: bool) -> dict[str, Any]:
    """The document for a model. FastAPI only describes the routes: `create_app` answers them."""
    served = model.describe(None)
    api = FastAPI(
        title=f"itl-dist {served['task']} model",
        version=__version__,
        generate_unique_id_function=lambda route: route.name,
    )
    denied = _WRONG_TOKEN if needs_token else _NOT_LOCAL
    token = [Depends(HTTPBearer(scheme_name="token"))] if needs_token else []
    cells: Any = {f"column_{k}": _cell(column) for k, column in enumerate(served["inputs"])}
    row = create_model("Row", **cells)  # A column's name need not be a valid field's: see `_cell`.

    def guarded(errors: dict[int, str]) -> dict[str, Any]:
        responses = {status: {"model": Error, "description": errors[status]} for status in errors}
        return {"dependencies": token, "responses": responses}

    def no_input() -> None:
        pass

    for name in model.methods:
        method = model.function(name)
        about: Any = {
            "name": name,
            "description": (inspect.getdoc(method) or "").partition("\n")[0],
        }
        route = api.post(
            f"/{name}", response_model=Answers, **about | guarded(_BAD_REQUESTS | denied)
        )
        route(_taking(_request_type(body_type(method), row, served)))
    api.get("/health", name="health", response_model=Health)(no_input)
    api.get("/model", name="model", response_model=ModelDescription, **guarded(denied))(no_input)
    api.get("/metrics", name="metrics", response_class=PlainTextResponse, **guarded({}))(no_input)
    return api.openapi()


def _taking(body: Any) -> Callable[[Any], None]:
    def endpoint(request: body) -> None:
        pass

    return endpoint


def _request_type(plain: type[BaseModel], row: Any, served: ModelDescription) -> type[BaseModel]:
    """A route's body, with the served model's columns and levels."""
    fields: Any = {}
    if (rows := plain.model_fields.get("rows")) is not None:
        default: Any = ... if rows.is_required() else None
        fields["rows"] = list[row], Field(default, min_length=1, max_length=MAX_ROWS)
    if (levels := plain.model_fields.get("levels")) is not None:
        about = f"A level is {served['valid_levels']}. The default is {served['default_level']:g}."
        fields["levels"] = levels.annotation, Field(None, description=about)
    return create_model(plain.__name__, __base__=plain, **fields)


def _cell(column: InputColumn) -> tuple[Any, Any]:
    if column["kind"] == "number":
        return float | bool | None, Field(alias=column["name"])
    if column["kind"] == "timestamp":
        return str | None, Field(alias=column["name"], description="An ISO 8601 date or time.")
    # Not an enum: other spellings of a category match it, and a new one may be read as missing.
    return str | float | bool | None, Field(alias=column["name"], examples=column.get("categories"))
