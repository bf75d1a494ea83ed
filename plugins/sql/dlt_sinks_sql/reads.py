"""Read rows of the table by key or by id."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from dlt_sinks import ConfigError, Record, Rejected, Row
from dlt_sinks.fields import loosely
from dlt_sinks_sql.database import Database
from dlt_sinks_sql.dialects.base import Condition, Session
from dlt_sinks_sql.ids import Values, read_id
from dlt_sinks_sql.target import Payload, Slot, Target, values_in
from dlt_sinks_sql.values import Array, Text

_AT_ONCE = 2000
"""The most keys in one statement. SQLite accepts up to 32,766 parameters."""


def get(database: Database, target: Target, keys: Sequence[Row]) -> list[Record]:
    """Return the records with these keys.

    Python makes the final comparison, since the database's collation may ignore letter case.
    """
    if lacking := [name for name in keys[0] if name not in target.key] if keys else ():
        raise ConfigError(
            f"a row finds its record by {lacking[0]!r}, which is not sent. Add that column to "
            "`fields`, or name columns that are sent in `match`."
        )
    slots, is_loose = list(target.key.values()), bool(target.table.match)
    asked: defaultdict[Values, list[Row]] = defaultdict(list)
    for key in keys:
        if values := _key_values(target, key):
            asked[values].append(key)
    with database.session(target.schema.name) as session:
        session.wait_for_writes(target.schema.name)

    def select(wanted: Sequence[Values]) -> Sequence[Any]:
        with database.reading(target.schema.name) as session:
            if is_loose and any(slot.codec.is_text for slot in slots):
                return _select_loosely(database, session, target, wanted)
            return select_by(session, target, slots, wanted)

    stored = _skipping_refused(select, list(asked))
    held = values_in(stored, slots)
    pairs = [
        (row, key)
        for row, values in zip(stored, map(_folded, held) if is_loose else held, strict=True)
        for key in asked.get(values, ())
    ]
    return target.records([row for row, _ in pairs], [key for _, key in pairs])


def fetch(database: Database, target: Target, remote_ids: Sequence[str]) -> list[Record]:
    """Return the records with these ids.

    A record is marked as having no additions by people if every column that the sync does not write
    is null, serial or computed.
    """
    records = target.records(_select_ids(database, target, remote_ids))
    sent = target.mapped.keys()
    others = [s.label for s in target.slots.values() if s.label not in sent and not s.field.is_made]
    return [
        one
        if any((one.row or {})[n] is not None for n in others)
        else replace(one, has_additions=False)
        for one in records
    ]


def _select_ids(database: Database, target: Target, remote_ids: Sequence[str]) -> Sequence[Any]:
    if not target.identity:
        raise ConfigError(
            f"{target.schema.name} has no primary key, and this run does not know the sync's key. "
            "Run the sync once more, or give the table a primary key."
        )
    wanted = [values for id_ in remote_ids if (values := read_id(target.id_fields, id_))]
    with database.session(target.schema.name) as session:
        session.wait_for_writes(target.schema.name)

    def select(some: Sequence[Values]) -> Sequence[Any]:
        with database.reading(target.schema.name) as session:
            return select_by(session, target, target.identity, some)

    stored, ids = _skipping_refused(select, wanted), set(remote_ids)
    return [row for row, id_ in zip(stored, target.ids(stored), strict=True) if id_ in ids]


def backups(database: Database, target: Target, remote_ids: Sequence[str]) -> dict[str, Payload]:
    """Return, by id, every value that an insert would need to restore these rows."""
    stored = _select_ids(database, target, remote_ids)
    slots = [slot for slot in target.slots.values() if not slot.field.is_computed]
    return {
        id_: {slot.field.name: _as_written(slot, row[slot.index]) for slot in slots}
        for id_, row in zip(target.ids(stored), stored, strict=True)
    }


def select_by(
    session: Session,
    target: Target,
    slots: Sequence[Slot],
    wanted: Sequence[Values],
    lock: str = "",
) -> list[Any]:
    """Return the table's rows in which the columns `slots` have one of the `wanted` values."""
    fields, stored = [slot.field for slot in slots], list[Any]()
    for start in range(0, len(wanted), _AT_ONCE):
        where = session.among(fields, wanted[start : start + _AT_ONCE])
        stored += session.select(target.schema.name, target.fields, where, lock)
    return stored


def _as_written(slot: Slot, stored: Any) -> Any:
    is_other = isinstance(slot.field.codec, Array) or isinstance(stored, memoryview)
    return slot.comparable(stored) if is_other else stored


def _key_values(target: Target, key: Row) -> Values | None:
    """Convert a source's key to the table's column types, or return `None` if it cannot be."""
    values, is_loose = [], target.table.match
    try:
        for name, slot in target.key.items():
            value = key[name]
            if is_loose and slot.codec.is_text and isinstance(value, str):
                # no length limit, as outer spaces don't count
                value = Text().write(value, slot.style)
            elif value is not None:
                value = slot.codec.write(value, slot.style)
            values.append(value)
    except Rejected:
        return None
    if None in values:
        return None
    return _folded(tuple(values)) if is_loose else tuple(values)


def _folded(values: Values) -> Values:
    return tuple(map(loosely, values))


def _select_loosely(
    database: Database, session: Session, target: Target, wanted: Sequence[Values]
) -> Sequence[Any]:
    """Return at least the rows whose key is in `wanted`, ignoring case and outer spaces.

    Databases and Python agree on letter case only for ASCII. So keys with any other character are
    listed once in a run, and compared in Python.
    """
    name, slots = target.schema.name, list(target.key.values())
    place, slot = next((at, slot) for at, slot in enumerate(slots) if slot.codec.is_text)
    texts = {values[place] for values in wanted}
    if (remembered := (name, slot.field.name)) not in database.memory:
        where = Condition(session.unusual_text.replace("{}", session.column(slot.field)))
        database.memory[remembered] = defaultdict(set)
        for (text,) in session.select(name, [slot.field], where):
            database.memory[remembered][loosely(text)].add(text)
    spellings = database.memory[remembered]
    unusual = [(text,) for folded in texts for text in spellings.get(folded, ())]
    stored = select_by(session, target, [slot], unusual)
    if plain := [text for text in texts if str(text).isascii()]:
        found = session.select(name, target.fields, session.folded_among(slot.field, plain))
        known = set(target.ids(stored))
        stored += [
            row for row, id_ in zip(found, target.ids(found), strict=True) if id_ not in known
        ]
    return stored


def note_spellings(database: Database, target: Target, stored: Sequence[Any]) -> None:
    """Add the non-ASCII keys of rows just written to the cache that `_select_loosely` uses."""
    for slot in target.key.values():
        if (spellings := database.memory.get((target.schema.name, slot.field.name))) is not None:
            for text in (row[slot.index] for row in stored):
                if isinstance(text, str) and not (text.isascii() and text.isprintable()):
                    spellings[loosely(text)].add(text)


def _skipping_refused(
    select: Callable[[Sequence[Values]], Sequence[Any]], wanted: Sequence[Values]
) -> Sequence[Any]:
    """Run `select` on the keys, skipping any that the database refuses, such as a bad UUID.

    Such a key matches no row. It is isolated by splitting the keys in half repeatedly.
    """
    try:
        return select(wanted) if wanted else []
    except Rejected:
        halves = (wanted[: len(wanted) // 2], wanted[len(wanted) // 2 :]) if len(wanted) > 1 else ()
        return [row for half in halves for row in _skipping_refused(select, half)]
