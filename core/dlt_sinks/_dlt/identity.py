"""What makes two runs the same sync: their stream, ledger, target and mapping."""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import dlt

from dlt_sinks._dlt import compat
from dlt_sinks._dlt.backlog import Aim
from dlt_sinks._engine.model import Setup
from dlt_sinks._ledger.database import absolute_url
from dlt_sinks.errors import ConfigError
from dlt_sinks.options import LOCALE_OPTIONS, Settings
from dlt_sinks.values import digest

TRIAL_SUFFIX = "-dev"
_DEEPEST = 4
_BOOKMARKS = "dlt_sinks"
_SHAPE_THE_RECORDS = (
    *("fields", "key", "links", "create_only", *LOCALE_OPTIONS),
    *("write", "update_only", "match", "lookups"),
)


@dataclass
class Bookmarks:
    """What ties the working directory to the ledgers. It is kept in dlt's local state."""

    legs: dict[str, list[str | None]] = field(default_factory=dict)
    """By leg, the ledger's cursor that the working directory's went on from."""
    loads: list[str] = field(default_factory=list)
    """The loads that were extracted since."""
    ledgers: dict[str, dict[str, str | None]] = field(default_factory=dict)
    """By sink, the ledger that it last used: the `folder` it was chosen in, and its `file`."""

    @classmethod
    def read(cls, state: Any) -> "Bookmarks":
        return cls(**compat.local_state(state).get(_BOOKMARKS, {}))

    def write(self, state: Any) -> None:
        compat.local_state(state)[_BOOKMARKS] = asdict(self)


def streams_of(settings: Settings, pipeline: dlt.Pipeline) -> tuple[str, str | None]:
    """The stream to write to and, under `dev_mode`, the real one that it stands in for."""
    dataset = pipeline.dataset_name
    if dataset and pipeline.dev_mode:
        dataset = re.sub(r"^(.*)_\d{14}", r"\1", dataset)
    stream = settings.shared.stream or dataset or pipeline.pipeline_name
    return (stream + TRIAL_SUFFIX, stream) if pipeline.dev_mode else (stream, None)


def choose_ledger(settings: Settings, pipeline: dlt.Pipeline) -> str:
    """The ledger's URL. A pipeline that is started from another folder keeps its last one."""
    given, here = settings.shared.ledger, _folder(pipeline)
    last = Bookmarks.read(pipeline.state).ledgers.get(settings.name) or _last_default(pipeline)
    if last["folder"] != here and given in (None, last.get("given")):
        if last["file"] is None and given is None:
            raise ConfigError(
                f"this pipeline's ledger is on a server, as set in {last['folder']}. Run it from "
                "that folder, or set `ledger` here too."
            )
        if last["file"] and Path(last["file"].removeprefix("sqlite:///")).exists():
            return last["file"]
    return given or _default_ledger(here)


def remember_ledgers(pipeline: dlt.Pipeline, setups: Mapping[str, Setup]) -> None:
    marks, ledgers = Bookmarks.read(pipeline.state), {}
    for name, setup in setups.items():
        file, given = absolute_url(setup.ledger), setup.settings.shared.ledger
        last = marks.ledgers.get(name) or _last_default(pipeline)
        folder = last["folder"] if file and file == last["file"] else _folder(pipeline)
        ledgers[name] = {"folder": folder, "file": file, "given": given if file else None}
    if ledgers != marks.ledgers:
        with pipeline.managed_state() as state:
            replace(marks, ledgers=ledgers).write(state)


def is_task_folder(pipeline: dlt.Pipeline) -> bool:
    """Whether dlt's local directory is one that its Airflow helper makes anew for each task."""
    folder = Path(pipeline.run_context.local_dir)
    is_data_dir = folder == Path(os.environ.get("DLT_DATA_DIR", ""))
    return is_data_dir and bool(re.fullmatch(r"dlt_[0-9a-f]{16}", folder.name))


def aim_of(setup: Setup) -> Aim:
    return Aim(target_digest(setup.settings), setup.stream, str(setup.settings.shared.partition))


def target_digest(settings: Settings) -> str:
    """A digest that differs between two targets of one sink, though not only between those."""
    by_table = {name: settings.for_table(name).public() for name in settings.shared.tables}
    return digest(
        repr([settings.public(), by_table, settings.shared.base_url, settings.secret_urls()])
    )


def mapping_digest(settings: Settings, table: str) -> str:
    """A digest of the options that decide which of a table's rows are sent, and as what."""
    own, description = settings.for_table(table), settings.description
    by_plugin = {*description.table_options, *description.column_options}
    parts = {name: value for name, value in own.public().items() if name in by_plugin}
    parts |= {name: getattr(own.shared, name) for name in _SHAPE_THE_RECORDS}
    parts |= {
        "where": _describe_function(own.shared.where),
        "is left out": not settings.takes(table),
    }
    return digest({name: repr(value) for name, value in parts.items() if value})


def _describe_function(function: Any, depth: int = 0) -> Any:
    """What a function does, as far as its code and the values that it names can show."""
    if isinstance(function, str):
        return str(function)
    if isinstance(function, partial):
        return _describe_value([function.func, function.args, function.keywords], depth)
    code = getattr(function, "__code__", None)
    if code is None:  # an object that can be called
        state = _describe_value(getattr(function, "__dict__", {}), depth + 1)
        return function and [type(function).__qualname__, state]
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    named = [function.__globals__.get(name) for name in code.co_names]
    owner = getattr(getattr(function, "__self__", None), "__dict__", {})
    return _describe_value([code, *cells, *named, *(function.__defaults__ or ()), owner], depth + 1)


def _describe_value(value: Any, depth: int) -> Any:
    describe = partial(_describe_value, depth=depth)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), value.co_names, describe(value.co_consts)]
    if isinstance(value, FunctionType | partial):
        return _describe_function(value, depth) if depth < _DEEPEST else None
    if isinstance(value, dict | list | tuple | set | frozenset) and depth > _DEEPEST:
        return None  # it may hold itself
    if isinstance(value, dict):
        return _describe_value(list(value.items()), depth)
    if isinstance(value, list | tuple):
        return [_describe_value(item, depth + isinstance(item, dict | list)) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(describe, value)))
    # A time is most often "now", which would have every run read the whole source.
    is_plain = isinstance(value, str | int | float | date) and not isinstance(value, datetime)
    return value if is_plain else None


def _last_default(pipeline: dlt.Pipeline) -> dict[str, Any]:
    """The default ledger of the folder in which dlt last finished a load."""
    folder = (pipeline.last_run_context or {}).get("local_dir") or _folder(pipeline)
    return {"folder": str(Path(folder).resolve()), "file": _default_ledger(folder)}


def _default_ledger(folder: str) -> str:
    return f"sqlite:///{Path(folder, '.dlt_sinks', 'ledger.db').resolve()}"


def _folder(pipeline: dlt.Pipeline) -> str:
    return str(Path(pipeline.run_context.local_dir).resolve())
