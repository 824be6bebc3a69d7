"""An OpenAPI 3.1 description of the routes, whose rows have the served model's columns."""

from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field, create_model

from itl_dist import __version__
from itl_dist.serving.replies import Answers, Error, Health, InputColumn, ModelDescription
from itl_dist.serving.request import MAX_LEVELS, MAX_ROWS, PredictionRequest

_BAD_REQUESTS = {
    400: "The body is not JSON.",
    413: "The request is over a limit on its size.",
    422: "A row or a level cannot be used.",
}
_WRONG_TOKEN = {401: "The token is absent or wrong."}
_NOT_LOCAL = {403: "The Host or the Origin header is not a loopback address."}


def openapi(served: ModelDescription, needs_token: bool) -> dict[str, Any]:
    """The document for a model. FastAPI only describes the routes: `create_app` answers them."""
    api = FastAPI(
        title=f"itl-dist {served['task']} model",
        version=__version__,
        generate_unique_id_function=lambda route: route.name,
    )
    denied = _WRONG_TOKEN if needs_token else _NOT_LOCAL
    token = [Depends(HTTPBearer(scheme_name="token"))] if needs_token else []
    body: Any = _request_type(served)

    def guarded(errors: dict[int, str]) -> dict[str, Any]:
        responses = {status: {"model": Error, "description": errors[status]} for status in errors}
        return {"dependencies": token, "responses": responses}

    def predict(request: body) -> None:
        """Answers at any levels."""

    def no_input() -> None:
        pass

    api.post("/predict", response_model=Answers, **guarded(_BAD_REQUESTS | denied))(predict)
    api.get("/health", name="health", response_model=Health)(no_input)
    api.get("/model", name="model", response_model=ModelDescription, **guarded(denied))(no_input)
    api.get("/metrics", name="metrics", response_class=PlainTextResponse, **guarded({}))(no_input)
    return api.openapi()


def _request_type(served: ModelDescription) -> type[BaseModel]:
    # A column's name need not be a valid field name, so it is given as an alias.
    cells: Any = {f"column_{k}": _cell(column) for k, column in enumerate(served["inputs"])}
    row: Any = create_model("Row", **cells)
    levels = Field(
        [served["default_level"]],
        min_length=1,
        max_length=MAX_LEVELS,
        description=f"A level is {served['valid_levels']}.",
    )
    return create_model(
        "PredictionRequest",
        __base__=PredictionRequest,
        rows=(list[row], Field(min_length=1, max_length=MAX_ROWS)),
        levels=(list[float], levels),
    )


def _cell(column: InputColumn) -> tuple[Any, Any]:
    if column["kind"] == "number":
        return float | bool | None, Field(alias=column["name"])
    if column["kind"] == "timestamp":
        return str | None, Field(alias=column["name"], description="An ISO 8601 date or time.")
    # Not an enum: other spellings of a category match it, and a new one may be read as missing.
    return str | float | bool | None, Field(alias=column["name"], examples=column.get("categories"))
