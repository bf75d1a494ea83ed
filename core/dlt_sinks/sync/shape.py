"""Apply a table's options to what dlt says of it."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from dlt_sinks.changes.model import Rules
from dlt_sinks.errors import ConfigError, LoadDiscarded, suggest
from dlt_sinks.model import Table
from dlt_sinks.options import Settings
from dlt_sinks.sync.model import TableLoad
from dlt_sinks.values import similar_names


def shape(load: TableLoad, settings: Settings, stream: str) -> tuple[Table, Rules]:
    if load.refusal:
        raise LoadDiscarded(load.refusal)
    options = settings.shared
    if load.rows is None and load.rules.mirror:  # a dropped table: only deletes, so no columns
        options = replace(options, fields={}, key=(), create_only=())
    if options.fields is None:
        fields = {name: name for name in load.columns if not name.startswith("_dlt_")}
    else:
        names = _columns("fields", options.fields, load.columns)
        fields = dict(zip(names, options.fields.values(), strict=True))
    for field, uses in Counter(fields.values()).items():
        if uses > 1:
            raise ConfigError(f"`fields` sends {uses} columns to {field!r}. Give each its own.")
    key = load.primary_key if options.key is None else _columns("key", options.key, load.columns)
    table = Table(
        name=load.name,
        stream=stream,
        disposition=load.disposition,
        columns=tuple(replace(load.columns[name], field=field) for name, field in fields.items()),
        key=tuple(sorted(set(key))),
        options=settings.own,
    )
    rules = replace(
        load.rules,
        create_only=frozenset(_columns("create_only", options.create_only, load.columns)),
        resend=not options.skip_unchanged,
        keep_deleted=options.on_delete == "keep",
    )
    return table, rules


def _columns(option: str, names: Iterable[str], columns: Collection[str]) -> list[str]:
    found = []
    for name in names:
        if len(matches := similar_names(name, columns)) != 1:
            choices = [column for column in columns if not column.startswith("_dlt_")]
            raise ConfigError(
                f"`{option}` names {name!r}, which is not one of the columns. "
                f"{suggest(name, choices)} An option for one table goes in `tables`."
            )
        found += matches
    return found
