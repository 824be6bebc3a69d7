"""An OpenAPI 3.1 description of the routes, whose rows have the served model's columns."""

from typing import Any

from itl_dist import __version__
from itl_dist.serving.query import MAX_LEVELS, MAX_ROWS

Json = dict[str, Any]

_EXAMPLE_CATEGORIES = 20
_STRING, _INTEGER, _NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
_VERSION = {"type": ["integer", "null"], "description": "Null without a registry."}
_REFUSALS = {
    "400": "The body is not JSON.",
    "413": "The request is over a limit on bytes, rows, levels or answers.",
    "422": "A row or a level cannot be used.",
}


def openapi(model: Json, needs_token: bool) -> Json:
    """The document for a model, as `ServedModel.describe` gives it."""
    denied = {"401": "The token is absent or wrong."}
    if not needs_token:
        denied = {"403": "The Host header is not a loopback address."}

    def operation(name: str, summary: str, content: Json, refusals: dict[str, str]) -> Json:
        responses = {"200": {"description": summary, "content": content}} | {
            status: {"description": text, "content": _json("Error")}
            for status, text in refusals.items()
        }
        return {"operationId": name, "summary": summary, "responses": responses}

    predict = operation("predict", "Answers at any levels", _json("Answers"), _REFUSALS | denied)
    predict["requestBody"] = {"required": True, "content": _json("Query")}
    health = operation("health", "Whether the server answers", _json("Health"), {})
    text = {"text/plain": {"schema": _STRING}}
    return {
        "openapi": "3.1.0",
        "info": {"title": f"itl-dist {model['task']} model", "version": __version__},
        "security": [{"token": []}] if needs_token else [],
        "paths": {
            "/predict": {"post": predict},
            "/health": {"get": health | {"security": []}},
            "/model": {"get": operation("model", "The served model", _json("Model"), denied)},
            "/metrics": {"get": operation("metrics", "Prometheus metrics", text, denied)},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": _request_schemas(model) | _reply_schemas(),
        },
    }


def _request_schemas(model: Json) -> Json:
    level = _NUMBER | {"description": f"A level is {model['valid_levels']}."}
    fields = {
        "rows": _list(_reference("Row"), minItems=1, maxItems=MAX_ROWS),
        "levels": _list(level, minItems=1, maxItems=MAX_LEVELS, default=[model["default_level"]]),
    }
    return {
        "Row": _object({column["name"]: _cell(column) for column in model["inputs"]}),
        "Query": _object(fields) | {"required": ["rows"], "additionalProperties": False},
    }


def _cell(column: Json) -> Json:
    if column["kind"] == "number":
        return {"type": ["number", "boolean", "null"]}
    if column["kind"] == "timestamp":
        return {"type": ["string", "null"], "description": "An ISO 8601 date, or date and time."}
    # Not an enum: other spellings of a category match it, and a new one may be read as missing.
    examples = column["categories"][:_EXAMPLE_CATEGORIES]
    return {"type": ["string", "number", "boolean", "null"], "examples": examples}


def _reply_schemas() -> Json:
    answer = {"type": ["number", "string", "boolean", "null"]}
    column = {"name": _STRING, "kind": _STRING, "categories": _list(_STRING)}
    return {
        "Answers": _object(
            {
                "version": _VERSION,
                "columns": _list(_STRING),
                "predictions": _list(_list(answer), description="By row, then by level."),
                "notices": _list(_STRING),
            }
        ),
        "Error": _object(
            {
                "error": _STRING,
                "row": {"type": ["integer", "null"], "description": "Counted from 0."},
                "column": {"type": ["string", "null"]},
            }
        ),
        "Health": _object({"status": {"enum": ["ok", "stale"]}, "version": _VERSION}),
        "Model": _object(
            {
                "version": _VERSION,
                "task": _STRING,
                "target": {"type": ["string", "null"]},
                "training_rows": _NUMBER,
                "inputs": _list(_object(column) | {"required": ["name", "kind"]}),
                "default_level": _NUMBER,
                "valid_levels": _STRING,
                "limits": {"type": "object", "additionalProperties": _INTEGER},
                "problem": {"type": ["string", "null"]},
            }
        ),
    }


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _list(items: Json, **keywords: Any) -> Json:
    return {"type": "array", "items": items, **keywords}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(name: str) -> Json:
    return {"application/json": {"schema": _reference(name)}}
