"""The sink's options, and the checks on them that need no request."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from dlt.common import jsonpath
from dlt.sources.rest_api.config_setup import create_paginator
from jsonpath_ng.exceptions import JSONPathError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from dlt_sinks import ConfigError
from dlt_sinks.errors import suggest
from dlt_sinks_rest.auth import check_auth
from dlt_sinks_rest.templates import placeholders

_Model = TypeVar("_Model", bound=BaseModel)
_OF_A_ROW = {"record", "key", "id", "op", "delivery_id", "idempotency_key"}
_OF_A_BATCH = {"records", "ids"}


def _check_json_path(path: str) -> str:
    try:
        jsonpath.compile_path(path)
    except JSONPathError:
        raise ValueError(f"{path!r} is no JSON path, such as 'data.id'") from None
    return path


def _check_relative(path: str) -> str:
    if re.match(r"\w+://|//", path):
        raise ValueError("it must be relative to `base_url`, where alone credentials go")
    return path


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _check_paginator(paginator: Any) -> Any:
    try:
        is_guess = paginator is not None and create_paginator(paginator) is None
    except TypeError as error:
        raise ValueError(str(error).rpartition("() ")[2]) from None
    except JSONPathError:
        raise ValueError("one of its paths is no JSON path, such as 'meta.next'") from None
    if is_guess:
        raise ValueError("name the paginator, since a guess that misses pages would double records")
    return paginator


JsonPath = Annotated[str, AfterValidator(_check_json_path)]
JsonPaths = Annotated[list[JsonPath], BeforeValidator(_as_list)]
Several = Annotated[list[Any], BeforeValidator(_as_list)]
Paginator = Annotated[Any, AfterValidator(_check_paginator)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        known = [one.alias or name for name, one in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return given


class Request(_Strict):
    """One request, whose texts may hold placeholders."""

    NAMES: ClassVar[set[str]] = {"table"}

    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())
    ] = "GET"
    path: Annotated[str, AfterValidator(_check_relative)] = ""
    params: dict[str, Any] = {}
    headers: dict[str, str] = {}
    body: Any = Field(None, alias="json")

    @cached_property
    def names(self) -> set[str]:
        """The placeholders in it."""
        return set(placeholders([self.path, self.params, self.headers, self.body]))

    @model_validator(mode="after")
    def _check_names(self: "_Model") -> "_Model":
        request: Any = self
        _check_placeholders(request.names, request.NAMES)
        return self


def _check_placeholders(names: set[str], allowed: set[str]) -> None:
    for name in sorted(names):
        if name.partition(".")[0] not in (allowed & {"key", "record"} if "." in name else allowed):
            raise ValueError(f"it has no placeholder {{{name}}}. {suggest(name, allowed)}")


class Job(Request):
    """How to wait for the job that a write is answered with."""

    NAMES = {"table", "job"}

    job: JsonPath
    status: JsonPath = "status"
    done: Several
    failed: Several
    error: JsonPath | None = None
    seconds: float = 600


class Results(_Strict):
    """Where the reply to a batch has a result for each item."""

    items: JsonPaths = ["$"]
    trace: JsonPaths = []
    error: JsonPath | None = None


class Write(Request):
    """A request that creates, updates, upserts or deletes: one record, or a batch."""

    NAMES = {"table", *_OF_A_ROW, *_OF_A_BATCH}

    method: Annotated[
        Literal["POST", "PUT", "PATCH", "DELETE"], BeforeValidator(lambda m: str(m).upper())
    ]
    item: Any = "{record}"
    id: str | None = None
    results: Results | None = None
    wait: Job | None = None

    @cached_property
    def is_batch(self) -> bool:
        return bool(self.names & _OF_A_BATCH)

    @cached_property
    def all_names(self) -> set[str]:
        """The placeholders in it, and in each of its items."""
        return self.names.union(placeholders(self.item) if "records" in self.names else ())

    @cached_property
    def kinds(self) -> set[str]:
        """`all_names` without their columns: {key.id} counts as "key"."""
        return {name.partition(".")[0] for name in self.all_names}

    @cached_property
    def has_own_id(self) -> bool:
        """Whether `id` is a template over the row, rather than a path into the reply."""
        return any(placeholders(self.id))

    @cached_property
    def id_path(self) -> str | None:
        """`id`, if it is a path into the reply."""
        return None if self.has_own_id else self.id or None

    @cached_property
    def id_placeholder(self) -> str | None:
        """The placeholder that is all of `id`, if one is."""
        return next((name for name in placeholders(self.id) if self.id == f"{{{name}}}"), None)

    @model_validator(mode="after")
    def _check_batch(self) -> "Write":
        _check_placeholders({*placeholders([self.item, self.id])}, {"table", *_OF_A_ROW})
        if self.id_path:
            _check_json_path(self.id_path)
        if self.is_batch and (single := {n for n in self.names - _OF_A_BATCH if n != "table"}):
            raise ValueError(
                f"{{{min(single)}}} is one row's, and this is a batch. Put it in `item`"
            )
        if not self.is_batch and {"item", "results"} & self.model_fields_set:
            raise ValueError("`item` and `results` are for a batch, with {records} or {ids}")
        if self.is_batch and self.id_path and not self.results:
            raise ValueError("a batch needs `results`, to tell which `id` is which row's")
        if self.results and self.results.trace and "delivery_id" not in self.all_names:
            raise ValueError("`trace` needs {delivery_id} in `item`")
        if self.results and len(self.results.items) > 1 and not self.results.trace:
            raise ValueError("several `items` need a `trace`, to tell which result is which row's")
        return self


class Listing(Request):
    """The request that lists all records."""

    paginator: Paginator = None
    data_selector: JsonPath | None = None
    id: JsonPath
    record: JsonPath = "$"


class Rule(_Strict):
    """Says what an answer means, if all of its conditions hold."""

    status: Annotated[list[int], BeforeValidator(_as_list)] = []
    header: dict[str, Several] = {}
    body: dict[JsonPath, Several] = {}
    then: Literal["retry", "reject", "uncertain", "fatal", "missing"]
    after: float | None = None
    reason: JsonPath | None = None

    @model_validator(mode="after")
    def _check_condition(self) -> "Rule":
        if not (self.status or self.header or self.body):
            raise ValueError("a rule needs a `status`, a `header` or a `body`")
        return self


def _validate_as(model: type[BaseModel]) -> AfterValidator:
    """Return a check that leaves the option as plain data, which the core can store."""

    def check(given: Any) -> Any:
        try:
            model.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            why = fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "missing":
                raise ValueError(f"It needs `{where}`") from None
            raise ValueError(
                f"In `{where}`: {why}" if where else why[0].upper() + why[1:]
            ) from None
        return given

    return AfterValidator(check)


WriteOption = Annotated[dict[str, Any], _validate_as(Write)] | None
_Rules = list[Annotated[dict[str, Any], _validate_as(Rule)]]
_ListOption = Annotated[dict[str, Any], _validate_as(Listing)] | None


@dataclass(frozen=True, kw_only=True)
class RestOptions:
    auth: Annotated[Any, AfterValidator(check_auth)] = field(default=None, repr=False)
    headers: dict[str, str] | None = field(default=None, repr=False)
    create: WriteOption = None
    update: WriteOption = None
    upsert: WriteOption = None
    delete: WriteOption = None
    list: _ListOption = None
    paginator: Paginator = None
    data_selector: JsonPath | None = None
    markers_in: str | None = None
    collection: str | None = None
    text_values: bool = False
    errors: _Rules | None = None


class Config:
    """One table's requests."""

    def __init__(self, options: RestOptions) -> None:
        def read(model: Callable[..., _Model], given: Any) -> _Model | None:
            return None if given is None else model(**given)

        self.upsert = read(Write, options.upsert)
        self.create = read(Write, options.create) or self.upsert
        self.update = read(Write, options.update) or self.upsert
        self.delete = read(Write, options.delete)
        shared = {"paginator": options.paginator, "data_selector": options.data_selector}
        self.listing = read(Listing, options.list and shared | options.list)
        self.rules = [Rule(**rule) for rule in options.errors or ()]
        self.markers_in = options.markers_in
        self._options = options

    @property
    def writes(self) -> list[Write]:
        return [one for one in (self.create, self.update, self.delete) if one]

    @property
    def has_batches(self) -> bool:
        return any(write.is_batch for write in self.writes)

    @property
    def patches(self) -> bool:
        """Whether an update leaves the fields that it does not name."""
        update = None if self.upsert else self.update
        by_field = update and any(name.startswith("record.") for name in update.all_names)
        return bool(update and update.method == "PATCH" and not by_field)

    @cached_property
    def named_fields(self) -> set[str] | None:
        """The fields that the writes name, or `None` if one of them sends the whole record."""
        names = {name for write in self.writes for name in write.all_names}
        fields = {name.removeprefix("record.") for name in names if name.startswith("record.")}
        return None if "record" in names or not fields else fields

    @property
    def is_idempotent(self) -> bool:
        """Whether a repeated create is the same record: by its key, or by an idempotency key."""
        create = self.create
        return bool(self.upsert or (create and "delivery_id" in create.names))

    def check(self) -> None:
        """Raise `ConfigError` unless the requests fit together."""
        if fault := next(self._faults(), None):
            raise ConfigError(fault)

    def _faults(self) -> Iterator[str]:
        options, create, listing = self._options, self.create, self.listing
        if not create:
            yield "it needs a request that makes records. Set `create` or `upsert`."
            return
        create_name = "upsert" if self.upsert else "create"
        if self.upsert and (options.create or options.update):
            yield "`upsert` takes the place of `create` and `update`. Keep it or them."
        if {"id", "ids"} & create.kinds:
            yield "a new record has no {id} yet. To name it by the row's key, write {key.COLUMN}."
        for name, write in (("update", self.update), ("delete", self.delete)):
            if write and {"id", "ids"} & write.kinds and not (create.id or listing):
                yield f"`{name}` needs ids. Give `{create_name}` an `id`."
            if write and write.kinds <= {"table", "op", "delivery_id"}:
                yield f"`{name}` names no record. Put {{id}} or {{key.COLUMN}} in it."
        for name, write, needed in (
            (create_name, create, {"record", "key"}),
            ("update", None if self.upsert else self.update, {"record"}),
        ):
            if write and not needed & write.kinds:
                yield f'`{name}` sends nothing of the row. Give it "json": "{{record}}".'
        if self.delete and "record" in self.delete.kinds:
            yield "a deleted row has no {record}. Give `delete` an {id}, or an `item` with one."
        if listing:
            if not listing.paginator:
                yield (
                    "`list` needs a `paginator`, or a page that is missed would be made twice. If "
                    'one reply has all records, say "single_page".'
                )
            for write in filter(None, (create, self.update)):
                if not {"record", f"record.{self.markers_in}"} & write.all_names:
                    yield "with `list`, each write must send {record}, which has the markers."
        elif self.markers_in:
            yield "`markers_in` needs `list`, which reads them."
