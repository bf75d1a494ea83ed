"""Tie dlt's state to one sync: its stream, ledger, target and mapping.

The cursor is kept in the ledger. The working directory's copy counts only while it is known to
follow from the ledger's, and is rewound whenever it may be too far on.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date, datetime
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any
from uuid import uuid4

import dlt
from dlt.common import json as dlt_json
from dlt.common.schema import Schema
from dlt.common.versioned_state import decompress_state
from dlt.pipeline.state_sync import state_doc

from dlt_sinks._dlt import compat
from dlt_sinks._dlt.backlog import SyncTarget
from dlt_sinks._engine.load import locate_tables
from dlt_sinks._engine.model import Setup
from dlt_sinks._ledger.database import absolute_url
from dlt_sinks._ledger.stream import Stream
from dlt_sinks.errors import ConfigError, Fatal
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
    """Return the stream to write to and, under `dev_mode`, the real one it stands in for."""
    dataset = pipeline.dataset_name
    if dataset and pipeline.dev_mode:
        dataset = re.sub(r"^(.*)_\d{14}", r"\1", dataset)
    stream = settings.shared.stream or dataset or pipeline.pipeline_name
    return (stream + TRIAL_SUFFIX, stream) if pipeline.dev_mode else (stream, None)


def choose_ledger(settings: Settings, pipeline: dlt.Pipeline) -> str:
    """Return the ledger's URL. A pipeline started from another folder keeps its last one."""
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
    """Return whether dlt's Airflow helper makes the local directory anew for each task."""
    folder = Path(pipeline.run_context.local_dir)
    is_data_dir = folder == Path(os.environ.get("DLT_DATA_DIR", ""))
    return is_data_dir and bool(re.fullmatch(r"dlt_[0-9a-f]{16}", folder.name))


def sync_target(setup: Setup) -> SyncTarget:
    return SyncTarget(
        target_digest(setup.settings), setup.stream, str(setup.settings.shared.partition)
    )


def target_digest(settings: Settings) -> str:
    """Return a digest of the options that may choose a target. Two digests may mean one target."""
    by_table = {name: settings.for_table(name).public() for name in settings.shared.tables}
    return digest(
        repr([settings.public(), by_table, settings.shared.base_url, settings.secret_urls()])
    )


def mapping_digest(settings: Settings, table: str) -> str:
    """Return a digest of the options that decide which rows of a table are sent, and how."""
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
    """Return what a function does, as far as its code and the values that it names can show."""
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
    """Return the default ledger of the folder in which dlt last finished a load."""
    folder = (pipeline.last_run_context or {}).get("local_dir") or _folder(pipeline)
    return {"folder": str(Path(folder).resolve()), "file": _default_ledger(folder)}


def _default_ledger(folder: str) -> str:
    return f"sqlite:///{Path(folder, '.dlt_sinks', 'ledger.db').resolve()}"


def _folder(pipeline: dlt.Pipeline) -> str:
    return str(Path(pipeline.run_context.local_dir).resolve())


@dataclass(frozen=True)
class SavedCursor:
    """dlt's state once a leg had every row before it. A stored format."""

    state: str
    """dlt's own document."""
    schemas: dict[str, str]
    tables: dict[str, dict[str, str | None]]
    """By table, the `address` that has its rows, and a digest of the `mapping` they went by."""
    token: str = ""
    """New with each save."""
    serial: int = 0
    """Orders the cursors of a pipeline's legs."""

    @cached_property
    def dlt_state(self) -> Any:
        return decompress_state(dlt_json.typed_loads(self.state)["state"])

    @property
    def read_at(self) -> float:
        return compat.state_load_id(dlt_json.typed_loads(self.state))

    @cached_property
    def table_hints(self) -> dict[str, Any]:
        schemas = map(json.loads, self.schemas.values())
        return {name: table for schema in schemas for name, table in schema["tables"].items()}

    def can_reread(self, table: str) -> bool:
        """Return whether a table's rows are known again if they come twice.

        Appended ones need a key for that, or dlt's incremental and not a position of their own.
        """
        hints = self.table_hints.get(table, {})
        sources = self.dlt_state.get("sources", {}).values()
        states = {n: one for source in sources for n, one in source.get("resources", {}).items()}
        own = [one] if (one := states.get(hints.get("resource"))) else states.values()
        return (
            hints.get("write_disposition") != "append"
            or any(column.get("primary_key") for column in hints["columns"].values())
            or any("incremental" in one for one in own)
        )

    @property
    def addresses(self) -> dict[str, str | None]:
        return {name: table["address"] for name, table in self.tables.items()}


@dataclass
class LegCursor:
    """What the ledger knows of how far one leg has come."""

    streams: Sequence[Stream]
    """Where it is kept. An ordinary destination's is in the ledger of every sink."""
    setup: Setup | None
    by_target: dict[str, SavedCursor]
    saved: SavedCursor | None = None
    """The one for the present target."""
    addresses: dict[str, str | None] = field(default_factory=dict)
    """Where its tables are now, as far as that was asked."""

    @classmethod
    def read(cls, pipeline: str, streams: Sequence[Stream], setup: Setup | None) -> "LegCursor":
        found = [
            (target, SavedCursor(**json.loads(text)))
            for stream in streams
            for target, text in stream.cursors(pipeline).items()
        ]
        leg = cls(streams, setup, dict(sorted(found, key=lambda one: one[1].serial)))
        leg.saved = next(iter(leg._candidates()), None)
        return leg

    @cached_property
    def target(self) -> str:
        return target_digest(self.setup.settings) if self.setup else ""

    def locate(self, state: Any) -> None:
        """Ask the service where the tables are, and choose the cursor that is theirs."""
        candidates = self._candidates()
        if self.setup and any(map(has_cursors, [state, *(c.dlt_state for c in candidates)])):
            last = {
                name: address
                for cursor in reversed(candidates)
                for name, address in cursor.addresses.items()
                # A replace reads everything each time.
                if cursor.table_hints.get(name, {}).get("write_disposition") != "replace"
            }
            self.addresses = locate_tables(self.setup, last)
            self.saved = min(candidates, key=lambda one: len(self._moved(one)), default=None)

    def stale_tables(self) -> dict[str, Any]:
        """Return the tables that may lack rows from behind the cursor, each with its target now."""
        if not (self.setup and self.saved):
            return {}
        now = {name: mapping_digest(self.setup.settings, name) for name in self.saved.tables}
        remapped = [
            name
            for name, was in self.saved.tables.items()
            if was.get("mapping", now[name]) != now[name]
            and (self.setup.settings.for_table(name).shared.key or self.saved.can_reread(name))
        ]
        return {n: [self.addresses.get(n), now[n]] for n in [*self._moved(self.saved), *remapped]}

    @property
    def bookmark(self) -> list[str | None]:
        """A mark that changes whenever the cursor must be taken from the ledger anew."""
        return [self.saved.token if self.saved else None, digest(self.stale_tables())]

    def save(self, pipeline: str, cursor: SavedCursor, delivered: Collection[str]) -> None:
        """Save the cursor. `delivered` names the tables that this run has written to."""
        tables, moved = self._tables(cursor, delivered) if self.setup else ({}, [])
        self.saved, self.addresses = replace(cursor, tables=tables), {}
        same = [
            t for t, old in self.by_target.items() if _agree(old.addresses, self.saved.addresses)
        ]
        for stream in self.streams:
            stream.save_cursor(pipeline, self.target, json.dumps(asdict(self.saved)), same)
        if moved:
            raise Fatal(
                f"the target of {moved[0]!r} was replaced during this run, and lacks the rows "
                "from before its cursor. The next run sends them."
            )

    def _tables(self, cursor: SavedCursor, delivered: Collection[str]) -> tuple[Any, list[str]]:
        assert self.setup
        known = (self.saved.addresses if self.saved else {}) | self.addresses
        read_for = {} if not self.saved else self.saved.addresses
        latest = {name: one.address for name, one in self.streams[0].latest_tables().items()}
        tables, moved = {}, []
        for name, hints in cursor.table_hints.items():
            if name.startswith("_dlt") or hints.get("parent"):
                continue
            address = latest.get(name) if name in delivered or name not in known else known[name]
            if (asked := self.addresses.get(name)) and address != asked == read_for.get(name):
                address = asked
                moved.append(name)
            tables[name] = {
                "address": address,
                "mapping": mapping_digest(self.setup.settings, name),
            }
        return tables, moved

    def _candidates(self) -> list[SavedCursor]:
        """Return the saved cursors: that of these very options first, and then the newest."""
        ordered = sorted(
            self.by_target.items(), key=lambda one: (one[0] != self.target, -one[1].serial)
        )
        return [cursor for _, cursor in ordered]

    def _moved(self, cursor: SavedCursor) -> list[str]:
        return [n for n, was in cursor.addresses.items() if self.addresses.get(n, was) != was]


class Cursors:
    """Brings the working directory's state in line with that of every leg, and saves it."""

    def __init__(self, pipeline: dlt.Pipeline, legs: Mapping[str, LegCursor]) -> None:
        self._pipeline = pipeline
        migrated = any(leg.saved and not leg.saved.token for leg in legs.values())
        self.legs = dict(legs)
        self._unreachable: Collection[str] = ()
        # Ledger format 1 kept no cursor for an ordinary destination, so its lack says nothing.
        self._counted = {
            n: leg for n, leg in legs.items() if leg.setup or leg.saved or not migrated
        }

    def align(self, backlog: Collection[str], unreachable: Collection[str]) -> None:
        """Keep the working directory's cursor if the rows before it are sure to arrive.

        `backlog` has the pending loads that will reach their targets. Where the `unreachable`
        legs' tables are is unknown, so the run that delivers to them decides.
        """
        state, self._unreachable = self._pipeline.state, unreachable
        local = Bookmarks.read(state)
        if not local.legs and backlog:  # a release that kept no bookmarks left this load
            local.legs = {n: leg.bookmark for n, leg in self._counted.items() if _is_old(leg)}
        agree = all(
            local.legs.get(name, [""])[:parts] == leg.bookmark[:parts] and name in local.legs
            for name, leg in self._counted.items()
            for parts in [1 if name in unreachable else 2]
        )
        if not (agree and set(local.loads) <= set(backlog)):
            self.rewind(forget_schemas=False)
        elif local != Bookmarks.read(state):
            self._note(local.loads)

    def rewind(self, forget_schemas: bool) -> None:
        """Go back to the cursor of the leg that is furthest behind."""
        pipeline, legs = self._pipeline, self._counted.values()
        saved = [leg.saved for leg in legs if leg.saved]
        known = Bookmarks.read(pipeline.state).legs
        wants_restore = pipeline.config.restore_from_destination and not pipeline.dev_mode
        if not (wants_restore or any(one.token in (b[0] for b in known.values()) for one in saved)):
            saved = []
        oldest = min(saved, key=lambda one: one.serial, default=None)
        sources = dlt_json.typed_loads(dlt_json.typed_dumps(oldest.dlt_state)) if oldest else {}
        sources = sources.get("sources", {}) if len(saved) == len(legs) else {}
        for leg in legs:
            if leg.saved and (stale := leg.stale_tables()):
                _forget_cursors(sources, leg.saved, stale)
        with pipeline.managed_state() as state:
            state["sources"] = sources
            if newest := max(saved, key=lambda one: one.serial, default=None):
                schemas = [Schema.from_dict(json.loads(text)) for text in newest.schemas.values()]
                compat.replace_schemas(
                    pipeline, schemas, newest.dlt_state.get("default_schema_name")
                )
                pipeline.first_run = False
            elif forget_schemas:
                compat.replace_schemas(pipeline, [], None)
                state["schema_names"] = []
            replace(Bookmarks.read(state), legs=self._bookmarks, loads=[]).write(state)

    def save(self, delivered: Mapping[str, Collection[str]], load_id: str) -> dict[str, Fatal]:
        """Save the cursor for the legs that have every load, and return the failures by leg.

        `delivered` has those legs, each with the tables that it was sent.
        """
        pipeline, failures = self._pipeline, {}
        every = [one.serial for leg in self.legs.values() for one in leg.by_target.values()]
        cursor = SavedCursor(
            state=dlt_json.typed_dumps(state_doc(pipeline.state, load_id)),
            schemas={
                n: dlt_json.dumps(pipeline.schemas[n].to_dict()) for n in pipeline.schema_names
            },
            tables={},
            token=uuid4().hex,
            serial=max(every, default=0) + 1,
        )
        for name, tables in delivered.items():
            try:
                self.legs[name].save(pipeline.pipeline_name, cursor, tables)
                self._counted[name] = self.legs[name]
            except Fatal as error:
                failures[name] = Fatal(f"{name}: {error}")
        return failures

    def note_saved(self, backlog: Collection[str]) -> None:
        """Tell the working directory what `save` did. dlt keeps no change from a failed step."""
        loads = Bookmarks.read(self._pipeline.state).loads
        self._note(loads if backlog else [])

    def _note(self, loads: list[str]) -> None:
        with self._pipeline.managed_state() as state:
            marks = Bookmarks.read(state)
            # A leg that this run lacks has missed its rows, and must not agree when it returns.
            kept = {n: b for n, b in marks.legs.items() if n in self.legs or n in self._unreachable}
            replace(marks, legs=kept | self._bookmarks, loads=loads).write(state)

    @property
    def _bookmarks(self) -> dict[str, list[str | None]]:
        return {name: leg.bookmark for name, leg in self._counted.items()}


def rewind_tables(stream: Stream, pipeline: str, tables: Iterable[str]) -> None:
    """Have the next run read these tables from their start."""
    for target, text in stream.cursors(pipeline).items():
        content = json.loads(text)
        for name in content["tables"].keys() & tables:
            content["tables"][name]["mapping"] = None
        stream.save_cursor(pipeline, target, json.dumps(content), replaces=())


def has_cursors(state: Any) -> bool:
    """Return whether any source keeps state, by which it may pass over rows."""

    def holds_something(value: Any) -> bool:
        return any(map(holds_something, value.values())) if isinstance(value, dict) else True

    return holds_something(state.get("sources", {}))


def _forget_cursors(sources: dict[str, Any], saved: SavedCursor, tables: Collection[str]) -> None:
    """Forget the state of these tables' resources, or all of it if one may depend on more."""
    hints = [saved.table_hints.get(name, {}) for name in tables]
    owners = {one.get("resource") for one in hints if one.get("write_disposition") != "replace"}
    states = [source.get("resources", {}) for source in sources.values()]
    if len(tables) == len(saved.tables) or owners.difference(*states):
        sources.clear()
    for resources in states:
        for name in owners & resources.keys():
            del resources[name]


def _is_old(leg: LegCursor) -> bool:
    return not (leg.saved and leg.saved.token)


def _agree(ours: Mapping[str, str | None], theirs: Mapping[str, str | None]) -> bool:
    return all(theirs.get(name) == address for name, address in ours.items() if address)
