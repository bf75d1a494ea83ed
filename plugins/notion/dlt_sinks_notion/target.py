"""Decide which property each column goes to, and turn rows into payloads. It makes no request."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dlt_sinks import Column, ConfigError, Fatal, Rejected, Row, Table
from dlt_sinks.convert import shown
from dlt_sinks.fields import SYNC_HASH, SYNC_KEY, Directory, field_digest, match_fields
from dlt_sinks.values import as_text, misspelt, similar_names
from dlt_sinks_notion.body import markdown
from dlt_sinks_notion.values import NEW_TYPES, REQUEST_BYTES, WRITABLE, convert

SYNC_BODY = "_sync_body"
MARKERS = SYNC_KEY, SYNC_HASH, SYNC_BODY
_MOST_PROPERTIES = 500
DECORATIONS = {"icon": "page:icon", "cover": "page:cover"}
"""For a page's icon and its cover, the key that holds it in a payload."""

Payload = dict[str, Any]
"""A row's values in Notion's JSON, by property id.

A property that is deleted and created again gets a new id. That changes every payload, so every row
is sent again. The body's Markdown is under the id of `_sync_body`.
"""


class Source(NamedTuple):
    """A Notion *data source*: the part of a database that holds its properties and its pages."""

    database_id: str
    id: str

    @property
    def address(self) -> str:
        return f"{self.database_id}/{self.id}"

    @classmethod
    def at(cls, address: str) -> "Source":
        return cls(*address.split("/"))


@dataclass(frozen=True)
class Property:
    name: str
    type: str
    id: str | None = None
    """It is `None` while the property is only planned."""
    options: tuple[str, ...] = ()
    related: str | None = None
    """The data source that a relation points to."""
    format: str = "number"

    @property
    def definition(self) -> dict[str, Any]:
        """The JSON with which a request creates this property."""
        one_way: dict[str, Any] = {"type": "single_property", "single_property": {}}
        return {self.type: {"data_source_id": self.related, **one_way} if self.related else {}}

    @property
    def ref(self) -> str:
        """The key of this property in a payload: its id, or a placeholder until it exists."""
        return self.id or f"new:{self.name}"

    @property
    def handle(self) -> str:
        """The name or id by which a request refers to this property.

        Normally it is the name, so that Notion's errors are readable. A property named "title" uses
        its id instead, because "title" is also the id of every database's title property.
        """
        return self.ref if self.name == "title" else self.name


@dataclass(frozen=True)
class Target:
    table: Table
    parent_id: str | None
    """The page to make the database under, if there is no `source` yet."""
    source: Source | None
    properties: Mapping[str, Property]
    """All of the database's properties by name, including those that are yet to be created."""
    by_field: Mapping[str, Property]
    title: Property
    title_field: str | None
    """The field that fills the title. If there is none, a new page's title is its row's key."""
    body_field: str | None
    renamed: Mapping[str, str]
    """The new name of each marker that someone has renamed."""
    decorations: Mapping[str, str] = field(default_factory=dict)
    """The fields that fill a page's icon and cover, keyed as in `DECORATIONS`."""
    range_ends: Mapping[str, str] = field(default_factory=dict)
    """For each field that holds the start of a date range, the field that holds its end."""
    directories: Mapping[str, Directory] = field(default_factory=dict)

    @property
    def field_ids(self) -> dict[str, str]:
        """For each key of a payload, the name of the row's field that fills it."""
        ids = {prop.ref: name for name, prop in self.by_field.items()}
        if self.title_field:
            ids.setdefault(self.title.ref, self.title_field)
        if self.body_field:
            ids[self.body_ref] = self.body_field
        return {**ids, **self.decorations}

    def marker(self, name: str) -> str:
        """Return a marker property's name in this database, where someone may have renamed it."""
        return self.renamed.get(name, name)

    def marker_property(self, name: str) -> Property:
        return self.properties[self.marker(name)]

    @property
    def body_ref(self) -> str:
        """The key under which a payload holds the body's Markdown."""
        return self.properties[SYNC_BODY].ref

    @property
    def missing(self) -> list[Property]:
        """The properties that are planned, and have yet to be created."""
        return [prop for prop in self.properties.values() if prop.id is None]

    @property
    def existing_source(self) -> Source:
        if self.source is None:
            raise Fatal("the database has not been made yet.")
        return self.source

    @property
    def markers(self) -> list[str]:
        """The names of the marker properties that the database has."""
        return [
            name
            for name in map(self.marker, MARKERS)
            if self.has(name) and self.properties[name].type == "rich_text"
        ]

    def is_parent_of(self, page: Mapping[str, Any]) -> bool:
        return bool(page["parent"].get("data_source_id") == self.existing_source.id)

    def has_body(self, payload: Payload) -> bool:
        return self.body_field is not None and self.body_ref in payload

    @contextmanager
    def blaming_body(self) -> Iterator[None]:
        """Name the body column as the cause of any `Rejected` raised inside the `with`."""
        try:
            yield
        except Rejected as error:
            raise Rejected(error.reason, self.body_field) from error

    def has(self, name: str) -> bool:
        return name in self.properties and self.properties[name].id is not None

    def mapping_basis(self) -> object:
        """Return everything but the row that decides a payload, so that the core can cache them.

        Return `None`, which turns that cache off, if payloads depend on looked-up pages or people.
        """
        if self.directories:
            return None
        special = self.title_field, self.body_field, self.decorations, self.range_ends
        return self.by_field, self.title, special, self.field_ids

    def payload(self, row: Row) -> Payload:
        """Convert a row to Notion's JSON. Raise `Rejected` if a value does not fit its property."""
        pairs = [(name, prop) for name, prop in self.by_field.items() if name in row]
        if self.title_field in row and self.by_field.get(self.title_field) is not self.title:
            pairs.append((self.title_field, self.title))
        payload = {}
        for name, prop in pairs:
            try:
                payload[prop.ref] = self._value(row, name, prop)
            except Rejected as error:
                raise Rejected(f"{error.reason} (property {prop.name!r})", name) from error
        if (size := len(json.dumps(payload, ensure_ascii=False).encode())) > REQUEST_BYTES:
            raise Rejected(f"the row takes {size // 1000:,} KB, and Notion allows 500 a request")
        if self.body_field in row:
            with self.blaming_body():
                payload[self.body_ref] = markdown.source(row[self.body_field])
        for key, name in self.decorations.items():
            if name in row:
                payload[key] = _decoration(as_text(row[name]).strip(), key, name)
        return payload

    def _value(self, row: Row, name: str, prop: Property) -> Any:
        value = row[name]
        if name in self.range_ends and prop.type == "date":
            value = {"start": value, "end": row.get(self.range_ends[name])}
        elif name in self.directories and (prop.related or "@" in as_text(value)):
            value = self.directories[name].ids(value)
        value = convert(value, prop.type, prop.options, prop.format, self.table.locale(name))
        if value and not self.table.create_choices and prop.type in ("select", "multi_select"):
            known = {option.lower() for option in prop.options}
            for option in value if isinstance(value, list) else [value]:
                if option["name"].lower() not in known:
                    raise Rejected(
                        f"{shown(option['name'])} is not one of the property's options, and "
                        "`create_choices` is off. Add the option in Notion"
                    )
        return value


def _decoration(text: str, key: str, name: str) -> dict[str, Any] | None:
    if text.lower().startswith(("http://", "https://")):
        return {"type": "external", "external": {"url": text}}
    if text and (key == DECORATIONS["cover"] or text.isascii()):
        what = "the web address of an image"
        if key == DECORATIONS["icon"]:
            what += " or an emoji"
        raise Rejected(f"{shown(text)} is not {what}", name)
    return {"type": "emoji", "emoji": text} if text else None


def plan(
    table: Table,
    source: Source | None,
    schema: Mapping[str, Any],
    parent_id: str | None = None,
    renamed: Mapping[str, str] | None = None,
) -> Target:
    """Return the target for a table: each column's property, the title and the markers.

    `schema` is the data source's `properties`, and is empty for a database yet to be made.
    """
    properties = {name: _property(name, found) for name, found in schema.items()}
    _check_types(table)
    body, decorations, ends = _special_columns(table)
    non_properties = {body, *decorations.values(), *ends.values()}
    columns = [
        replace(column, type="date") if column.field in ends else column
        for column in table.columns
        if column.field not in non_properties
    ]
    named = _title_column([column for column in columns if not column.link], new=not schema)
    if not schema:
        name = named.field if named else "Name"
        properties[name] = Property(name, "title")
    renamed = renamed or {}
    if not table.update_only:
        _add_markers(properties, renamed, has_body=body is not None)
    title = next(prop for prop in properties.values() if prop.type == "title")
    by_field = _match_columns(columns, properties)
    _check_matches(columns, by_field, ends)
    title_field = _fill_title(title, named, by_field)
    _add_missing(table, columns, by_field, properties)
    return Target(
        table,
        parent_id,
        source,
        properties,
        by_field,
        title,
        title_field,
        body,
        renamed,
        decorations,
        ends,
    )


def _special_columns(table: Table) -> tuple[str | None, dict[str, str], dict[str, str]]:
    """Return the fields that get no property: the body, the icon and cover, and range ends.

    They become the target's `body_field`, `decorations` and `range_ends`.
    """
    body = _option_column(table, "body", table.options.body)
    if body and table.update_only:
        raise ConfigError(
            "`body` needs a marker on each page, and `update_only` writes none. Remove one of them."
        )
    decorations = {
        key: column.field
        for option, key in DECORATIONS.items()
        if (column := _option_column(table, option, getattr(table.options, option)))
    }
    pairs = (
        [_option_column(table, "date_ranges", name) for name in pair]
        for pair in table.options.date_ranges.items()
    )
    ends = {start.field: end.field for start, end in pairs if start and end}
    return body.field if body else None, decorations, ends


def _add_markers(
    properties: dict[str, Property], renamed: Mapping[str, str], has_body: bool
) -> None:
    for usual in MARKERS if has_body else (SYNC_KEY, SYNC_HASH):
        marker = renamed.get(usual, usual)
        if properties.setdefault(marker, Property(marker, "rich_text")).type != "rich_text":
            raise ConfigError(f"the property {marker!r} must be text. Change or rename it.")


def _check_matches(
    columns: list[Column], by_field: Mapping[str, Property], range_ends: Mapping[str, str]
) -> None:
    """Raise if a link or a date range goes to an existing property that cannot hold it."""
    for column in (column for column in columns if column.field in by_field):
        prop = by_field[column.field]
        if column.link:
            _check_link(column, Source.at(column.link), prop)
        if column.field in range_ends and prop.type != "date":
            raise ConfigError(
                f"`date_ranges` needs {prop.name!r} to be a date property. Change its type, or "
                "choose another with `fields`."
            )


def _fill_title(title: Property, named: Column | None, by_field: dict[str, Property]) -> str | None:
    """Return the field that fills the title: the one mapped to it, or else the column `named`."""
    mapped = next((name for name, prop in by_field.items() if prop is title), None)
    if mapped is not None or named is None:
        return mapped
    if named.field == named.name:  # if `fields` renames the column, it gets its own property too
        by_field.setdefault(named.field, title)
    return named.field


def _add_missing(
    table: Table,
    columns: list[Column],
    by_field: dict[str, Property],
    properties: dict[str, Property],
) -> None:
    """Plan a new property for each column that has a type, and no property yet."""
    for column in columns:
        if column.field not in by_field and (column.type or column.link):
            prop = _new_property(column, table)
            if prop.name in properties or prop.name in MARKERS:
                raise ConfigError(
                    f"the column {column.name!r} needs a new property, but the name {prop.name!r} "
                    "is taken. Give the column another name with `fields`."
                )
            by_field[column.field] = properties[prop.name] = prop
    if len(properties) > _MOST_PROPERTIES:
        raise ConfigError(
            f"the database would have {len(properties)} properties, and Notion allows "
            f"{_MOST_PROPERTIES}. Choose columns with `fields`."
        )


def _property(name: str, found: Mapping[str, Any]) -> Property:
    config = found.get(found["type"]) or {}
    options = tuple(option["name"] for option in config.get("options", ()))
    related, number_format = config.get("data_source_id"), config.get("format", "number")
    return Property(name, found["type"], found["id"], options, related, number_format)


def _option_column(table: Table, option: str, name: str | None) -> Column | None:
    """Return the column that an option names, if this table has it."""
    by_name = {column.name: column for column in table.columns}
    names = similar_names(name, by_name) if name else []
    if len(names) > 1:
        raise ConfigError(
            f"`{option}` could mean {' or '.join(map(repr, names))}. Spell the name exactly."
        )
    if names and by_name[names[0]].link:
        raise ConfigError(f"the column {names[0]!r} is in both `{option}` and `links`. Choose one.")
    return by_name[names[0]] if names else None


def _check_types(table: Table) -> None:
    """Raise if `types` has a likely typo, because a property keeps the type it is created with.

    A name that resembles none of the columns is allowed, since it may belong to another table.
    """
    types, columns = table.options.types, [column.name for column in table.columns]
    untyped = [name for name in columns if not similar_names(name, types)] if types else []
    for name in types:
        if not similar_names(name, columns) and (meant := misspelt(name, untyped)):
            raise ConfigError(
                f"`types` names {name!r}, which is not one of the columns. Did you mean "
                f"{meant!r}? An option for one table goes in `tables`."
            )


def _check_link(column: Column, linked: Source, prop: Property) -> None:
    if prop.related != linked.id:
        what = "relates to another database" if prop.related else f"is of type {prop.type}"
        raise ConfigError(
            f"the column {column.name!r} links to the database {linked.database_id}, and its "
            f"property {prop.name!r} {what}. Rename or delete the property in Notion, or use "
            "`fields` to choose another."
        )


def _title_column(columns: list[Column], *, new: bool) -> Column | None:
    """Return the column called "name" or "title". It fills the title if no column maps to that."""
    spellings = [(column.field, column) for column in columns] if new else []
    spellings += [(column.name, column) for column in columns]
    for wanted in ("name", "title"):
        for spelling, column in spellings:
            if similar_names(wanted, [spelling]):
                return column
    return None


def _match_columns(
    columns: list[Column], properties: Mapping[str, Property]
) -> dict[str, Property]:
    """Return the property of each column that has one already, by `Column.field`."""
    usable = [n for n, prop in properties.items() if n not in MARKERS and prop.type in WRITABLE]
    followed = {field_digest(properties[name].ref) for name in usable}
    for column in columns:
        prop = None if column.last_field in followed else properties.get(column.field)
        if prop and column.field not in usable:
            what = "a marker of this sink" if prop.type in WRITABLE else f"a read-only {prop.type}"
            raise ConfigError(
                f"the property {column.field!r} is {what}. Use `fields` to choose another."
            )
    ids = {name: prop.id for name, prop in properties.items() if prop.id}
    return {name: properties[found] for name, found in match_fields(columns, usable, ids).items()}


def _new_property(column: Column, table: Table) -> Property:
    # A key goes to a text property, because Notion's numbers are doubles and would round a long id.
    kind = None if column.name in table.key else NEW_TYPES.get(column.type or "")
    for chosen in similar_names(column.name, table.options.types):
        kind = table.options.types[chosen]
    # Notion would take a new property "title" for the title property, whose id that is.
    name = "Title" if column.field == "title" else column.field
    if column.link:
        return Property(name, "relation", related=Source.at(column.link).id)
    return Property(name, kind or "rich_text")
