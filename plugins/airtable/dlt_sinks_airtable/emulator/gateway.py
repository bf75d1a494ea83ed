"""Route a request to its endpoint, after checking its URL, token, quota and scope."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

from dlt_sinks.testing import JsonValue, Refuse, Request, ShapeError
from dlt_sinks_airtable.emulator.endpoints import Call, Endpoints
from dlt_sinks_airtable.emulator.errors import ApiError, forbidden, invalid
from dlt_sinks_airtable.emulator.faults import QUOTA_SPENT
from dlt_sinks_airtable.emulator.model import Base, Json
from dlt_sinks_airtable.emulator.settings import Settings

MAX_URL = 16_000

_BASE = r"(?P<base>app[A-Za-z0-9]{14})"
_TABLE = r"(?P<table>[^/]+)"
_TABLES = f"/v0/meta/bases/{_BASE}/tables"
_RECORDS = f"/v0/{_BASE}/{_TABLE}"
_RECORD = rf"{_RECORDS}/(?P<record>rec[A-Za-z0-9]{{14}})"


class _Route(NamedTuple):
    pattern: str
    endpoint: Callable[[Endpoints, Call], Json]
    scope: str | None


_ROUTES = (
    _Route("GET /v0/meta/whoami", Endpoints.whoami, None),
    _Route(f"GET {_TABLES}", Endpoints.get_schema, "schema.bases:read"),
    _Route(f"POST {_TABLES}", Endpoints.create_table, "schema.bases:write"),
    _Route(f"POST {_TABLES}/{_TABLE}/fields", Endpoints.create_field, "schema.bases:write"),
    _Route(f"GET {_RECORDS}", Endpoints.list_records, "data.records:read"),
    _Route(f"POST {_RECORDS}/listRecords", Endpoints.list_records, "data.records:read"),
    _Route(f"GET {_RECORD}", Endpoints.get_record, "data.records:read"),
    _Route(f"POST {_RECORDS}", Endpoints.create_records, "data.records:write"),
    _Route(f"(?:PATCH|PUT) {_RECORDS}", Endpoints.update_records, "data.records:write"),
    _Route(f"(?:PATCH|PUT) {_RECORD}", Endpoints.update_record, "data.records:write"),
    _Route(f"DELETE {_RECORDS}", Endpoints.delete_records, "data.records:write"),
    _Route(f"DELETE {_RECORD}", Endpoints.delete_record, "data.records:write"),
)

_BEYOND_ROLE = {
    "creator": (),
    "editor": ("schema.bases:write",),
    "reader": ("schema.bases:write", "data.records:write"),
}
_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}


def base_id(request: Request) -> str | None:
    match = re.match(f"/v0/(?:meta/bases/)?{_BASE}", request.path)
    return match["base"] if match else None


class Gateway:
    def __init__(self, bases: dict[str, Base], settings: Settings) -> None:
        self._bases = bases
        self._settings = settings
        self._endpoints = Endpoints(settings)

    def dispatch(self, request: Request, token: str) -> Json:
        if len(f"http://{request.headers.get('host')}{request.target}") >= MAX_URL:
            raise ApiError(Refuse(414))
        route, path = _route(request)
        if request.headers.get("authorization") != f"Bearer {token}":
            raise ApiError(Refuse(401))
        self._count_call()
        if route.scope and not self._permits(route.scope):
            raise forbidden()
        try:
            call = Call(request.method, path, _params(request), self._bases)
            return route.endpoint(self._endpoints, call)
        except ShapeError as error:
            message = f"Invalid request: parameter validation failed: {error}"
            raise invalid("INVALID_REQUEST_UNKNOWN", message) from None

    def _count_call(self) -> None:
        if self._settings.calls_this_month >= self._settings.allowance.monthly_calls:
            raise ApiError(QUOTA_SPENT)
        self._settings.calls_this_month += 1

    def _permits(self, scope: str) -> bool:
        return scope in self._settings.scopes and scope not in _BEYOND_ROLE[self._settings.role]


def _route(request: Request) -> tuple[_Route, dict[str, str]]:
    for route in _ROUTES:
        if match := re.fullmatch(route.pattern, f"{request.method} {request.path}"):
            return route, {name: unquote(part) for name, part in match.groupdict().items()}
    raise ApiError(Refuse(404))


def _params(request: Request) -> JsonValue:
    if request.method in ("GET", "DELETE"):
        query = {key.removesuffix("[]"): _typed(key, given) for key, given in request.query.items()}
        return JsonValue(query, "query")
    JsonValue(request.query, "query").only()
    if request.body is None:
        raise invalid("INVALID_REQUEST_BODY", "Could not parse request body")
    return JsonValue(request.body, "body")


def _typed(key: str, given: list[str]) -> Any:
    """Convert a query parameter's values to the type that they would have in a JSON body.

    Only `include` and names that end in `[]` are lists. For any other, the last value wins.
    """
    if key.endswith("[]") or key == "include":
        return given
    text = given[-1]
    if key in ("pageSize", "maxRecords") and text.isdecimal():
        return float(text)
    return _BOOLEANS.get(text, text) if key == "returnFieldsByFieldId" else text
