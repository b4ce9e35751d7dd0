"""What FastAPI cannot derive for the OpenAPI document: the Arrow endpoints, the errors and the token."""

from typing import Any

from sigmakin.api.columns import COLUMNS
from sigmakin.observables import OUTPUTS
from sigmakin.runtime.admission import VERB_COLUMNS
from sigmakin_service.codec import MEDIA_TYPE
from sigmakin_service.server import problems
from sigmakin_service.server.batches import QUERIES
from sigmakin_service.server.schemas import Problem

DESCRIPTION = (
    "Tree-level matrix elements for event generators. Create a bridge for a process, then post Arrow batches "
    "of momenta to it. Indices are 0-based. Momenta are (E, px, py, pz) in GeV, in the order of the process, "
    "incoming first, with physical signs."
)
BRIDGE_ID = "The id from the reply that created the bridge."

_ERRORS = {
    400: (
        "The body cannot be read, or is cut short.",
        "NotArrowError",
        "the Arrow body is cut short or damaged",
    ),
    401: (
        "A token is configured and the request lacks it.",
        "UnauthorizedError",
        "the token is missing or wrong",
    ),
    404: (
        "This replica lacks the bridge or screen.",
        "UnknownBridgeError",
        "no bridge has the id '0123abcd'",
    ),
    408: ("The upload stalled.", "UploadTimeoutError", "the body did not arrive within 60 s"),
    413: (
        "Past a size limit, also after decompression.",
        "TooLargeError",
        "the batch has 5000000 rows or more",
    ),
    422: (
        "A bad process, card, column, row or option, or a process past the complexity limit.",
        "BatchError",
        "unknown column 'weigth'",
    ),
    429: ("The queue is full.", "OverloadedError", "the queue is full with 1024 requests; retry shortly"),
    503: ("Not ready, or no room on the device.", "UnavailableError", "the service is draining"),
}
_INPUT_COLUMNS = {
    "momenta": (
        "4n floats, or n lists of 4",
        "Required. Any list type or a fixed-shape tensor, float64 or float32. Or n records, with "
        "fields such as `E`, `px`, `py`, `pz` or `pt`, `eta`, `phi`, `mass`.",
    ),
    **{
        name: (
            "integer" if each.is_index else f"list of {each.shape[0]} floats" if each.shape else "float",
            each.description,
        )
        for name, each in COLUMNS.items()
    },
}
_EVALUATION_COLUMNS = {
    "me": ("float64", OUTPUTS["me"].description),
    **{each.fills: ("integer", f"If `{name}` was sent.") for name, each in COLUMNS.items() if each.fills},
    **{
        name: ("list of float64" if each.axis else "float64", f"If among the `outputs`. {each.description}")
        for name, each in OUTPUTS.items()
        if name != "me"
    },
}
_SAMPLE_COLUMNS = {
    "index": ("integer", "The row in the request."),
    "momenta": ("n lists of 4 floats", "The event's momenta."),
    "subprocess": ("integer", "Index into `subprocesses`."),
    "me": ("float64", "|M|²."),
    "weight": ("float64", "sign(w) × max(|w|, max_weight), where w is the input weight times `me`."),
    "helicity_index": ("integer", "Index into `helicities`."),
    "color_index": ("integer", "Index into `color_flows`."),
}
# What the other verbs that answer row by row do, their replies' metadata, and their replies' columns.
_ROW_VERBS = {
    "scan": (
        "Evaluate every row at every point.",
        "`warnings`",
        {"me": ("list of float64", "|M|² at each of the points.")},
    ),
    "polynomial": (
        "Give every row's |M|² as an exact polynomial in the parameters `names`.",
        "`names`, and `powers`, which lists for each term the power of each name",
        {"coefficients": ("list of float64", "For each term: |M|² = Σ coefficient × Π value^power.")},
    ),
    "gradient": (
        "Give every row's exact derivatives with respect to the parameters `names`.",
        "`names`",
        {"me": ("float64", "|M|²."), "gradient": ("list of float64", "∂|M|²/∂value for each of the names.")},
    ),
    "project": (
        "Move every row to the nearest momenta that are on shell and balanced. "
        "It may lack the incoming particles.",
        None,
        {"momenta": ("n lists of 4 floats", "The new momenta, of all particles.")},
    ),
}


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: _error(status) for status in statuses}


def arrow_reply(
    text: str, columns: dict[str, tuple[str, str]] | None = None
) -> dict[int | str, dict[str, Any]]:
    reply = _arrow_body(text, columns or {})
    if columns:
        timing = {"description": "Milliseconds by phase.", "schema": {"type": "string"}}
        reply["headers"] = {"Server-Timing": timing}
    return {200: reply}


def sample_reply() -> dict[int | str, dict[str, Any]]:
    return arrow_reply(
        "The accepted rows, in input order. The schema metadata `sigmakin.summary` is JSON with `events`, "
        "`evaluated`, `accepted`, `overweight`, `abnormal`, `sum_weights`, `sum_weights_squared`, "
        "`max_weight`, `max_weight_seen` and `seed`.",
        _SAMPLE_COLUMNS,
    )


def complete(document: dict[str, Any]) -> dict[str, Any]:
    paths = document["paths"]
    paths["/v1/bridges/{id}/sequence"] = _batch_operation(
        "sequence",
        "Evaluate every row.",
        arrow_reply("One row per input row. Several axes are nested lists.", _EVALUATION_COLUMNS),
    )
    paths["/v1/bridges/{id}/unweight"] = _batch_operation(
        "unweight", "Keep each row for which rndacc × max_weight < |weight × me|.", sample_reply()
    )
    for verb, (text, metadata, columns) in _ROW_VERBS.items():
        told = f" The schema metadata `sigmakin.parameters` is JSON with {metadata}." if metadata else ""
        reply = arrow_reply(f"One row per input row.{told}", columns)
        paths[f"/v1/bridges/{{id}}/{verb}"] = _batch_operation(verb, text, reply)
    screen_reply = {
        "description": "The screen, as versioned JSON data. This replica remembers it.",
        "content": {"application/json": {"schema": {"type": "object"}}},
        "headers": {"X-Screen-Id": {"description": "For `unweight`.", "schema": {"type": "string"}}},
    }
    paths["/v1/bridges/{id}/train_screen"] = _batch_operation(
        "train_screen", "Train a screen on rows like those that `unweight` will get.", {200: screen_reply}
    )
    for path, operations in paths.items():
        for operation in operations.values():
            if path.startswith(("/v1", "/metrics")):
                operation["responses"]["401"] = _error(401)
                operation["security"] = [{}, {"token": []}]
    document["components"]["schemas"]["Problem"] = Problem.model_json_schema()
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document


def _batch_operation(verb: str, text: str, reply: dict[int | str, dict[str, Any]]) -> dict[str, Any]:
    parameters = [
        {"name": "id", "in": "path", "required": True, "description": BRIDGE_ID, "schema": {"type": "string"}}
    ]
    query = QUERIES[verb].model_json_schema()
    for name, schema in query["properties"].items():
        given = schema.get("anyOf", [schema])[0]  # a query has no way to write null
        parameters.append(
            {"name": name, "in": "query", "description": schema["description"], "schema": given}
        )
        if name in query.get("required", ()):
            parameters[-1]["required"] = True
    columns = ("momenta", *VERB_COLUMNS.get(verb, VERB_COLUMNS["unweight"]))
    body = _arrow_body(
        "An Arrow IPC stream or file. With the creation JSON as its schema metadata `sigmakin.bridge`, "
        "it needs no earlier call to this replica. `unweight` likewise takes a screen as `sigmakin.screen`. "
        "A refused batch is refused whole.",
        {name: _INPUT_COLUMNS[name] for name in columns},
    )
    responses = reply | errors(400, 404, 408, 413, 422, 429, 503)
    operation: dict[str, Any] = {
        "summary": verb.replace("_", " ").title(),
        "description": text,
        "operationId": verb,
        "parameters": parameters,
    }
    operation |= {
        "requestBody": {**body, "required": True},
        "responses": {str(status): response for status, response in responses.items()},
    }
    return {"post": operation}


def _arrow_body(text: str, columns: dict[str, tuple[str, str]]) -> dict[str, Any]:
    if columns:
        rows = (
            f"| `{name}` | {kind} | {meaning.replace('|', '&#124;')} |"
            for name, (kind, meaning) in columns.items()
        )
        text = "\n".join([text, "", "| Column | Type | Meaning |", "|---|---|---|", *rows])
    return {"description": text, "content": {MEDIA_TYPE: {"schema": {"type": "string", "format": "binary"}}}}


def _error(status: int) -> dict[str, Any]:
    text, name, detail = _ERRORS[status]
    example = problems.problem(status, detail, name) | {"request_id": "5f3a9c1e-2a"}
    content = {"schema": {"$ref": "#/components/schemas/Problem"}, "example": example}
    response: dict[str, Any] = {"description": text, "content": {problems.MEDIA_TYPE: content}}
    if status in (429, 503):
        response["headers"] = {
            "Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}
        }
    return response
