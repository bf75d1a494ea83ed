"""Turn a table's rows into payloads, and work out what a record should hold once written."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from dlt_sinks._engine.mapping.reader import Reader
from dlt_sinks._engine.pages import LISTS, Layout, Page
from dlt_sinks._engine.service import Service
from dlt_sinks._ledger.formats import Refusal, SyncHash
from dlt_sinks._written import CELLS, as_written
from dlt_sinks.errors import Rejected
from dlt_sinks.fields import field_digest
from dlt_sinks.model import Column, Row, Table
from dlt_sinks.values import as_json, fingerprint

_PLAIN = {str, int, float, bool, Decimal}
_UNREADABLE = "a value that this sink could not write"


@dataclass(frozen=True, kw_only=True)
class PayloadFormat:
    """How a plugin wants its rows."""

    layout: Layout
    as_written: bool
    """The plugin gets a file's cells and column names as they are written in the file."""
    is_mapped: bool
    """The plugin makes a payload of each row. Otherwise the payload is the row."""
    differs_on_create: bool
    """The payload of a create may differ from that of an update, which is the one hashed."""
    depends_on_target: bool
    """Whether a row may map to another payload once a field is added to the target."""
    hides_fields: bool
    """Some of what the plugin writes cannot be read back from the target."""
    is_notification: bool
    """Each payload is a notification, so sending one again would disturb people."""

    @property
    def by_column(self) -> bool:
        return self.layout is not LISTS

    @property
    def is_hashed(self) -> bool:
        """Whether a row's hash is that of its payload. Otherwise it is that of its columns."""
        return self.is_mapped and not self.by_column


@dataclass(frozen=True, kw_only=True)
class Mapper:
    """Applies the plugin's pure hooks to the rows of one table at one target."""

    service: Service
    table: Table
    target: Any
    format: PayloadFormat
    reader: Reader
    filled_later: Collection[str]
    """The columns that get their values only as a change is sent: links, and scd2's validity."""
    lenient: Collection[str]
    """The columns whose fields may differ from the row without counting as drift."""

    # From a row to its payload

    def fields(self, rows: Page, *, creating: bool) -> Page:
        """Return the columns to send, under their field names."""
        sent = {c.field: c.name for c in self.table.columns if creating or not c.create_only}
        return self._as_written(rows).select(sent)

    def hashed_fields(self, rows: Page) -> Page:
        """Return the fields to hash: those of an update, with nulls for what is filled in later.

        Hashing those would make an unchanged row look changed.
        """
        nulls = dict.fromkeys(self.filled_later, rows.layout.repeat(None, len(rows)))
        return self.fields(rows.plus(nulls), creating=False)

    def payload(self, row: Row, *, creating: bool) -> Any:
        row, columns = as_written(row) if self.format.as_written else row, self.table.columns
        fields = {c.field: row.get(c.name) for c in columns if creating or not c.create_only}
        return self._mapped(fields, creating)

    def hashed_payload(self, row: Row) -> Any:
        """Return the payload of an update as it is hashed, without what is filled in later."""
        return self.payload(row | dict.fromkeys(self.filled_later), creating=False)

    def patch(self, values: Row) -> Any:
        """Return the payload of these columns alone."""
        columns = self.table.columns
        return self._mapped({c.field: values[c.name] for c in columns if c.name in values})

    def with_fields(self, row: Row, others: Row) -> Any:
        """Return the payload of a create, with the field values in `others` replacing the row's."""
        row = as_written(row) if self.format.as_written else row
        return self._mapped({c.field: row.get(c.name) for c in self.table.columns} | others, True)

    def contents_under(self, rows: Page, fields: Mapping[str, str]) -> list[str | None]:
        """Return each row's payload digest under another value of the option `fields`."""
        sent = self._as_written(rows).select({field: name for name, field in fields.items()})
        if not self.format.is_hashed:
            return rows.layout.values(sent.fingerprints())
        contents: list[str | None] = [None] * len(rows)
        for index, row in enumerate(sent.rows()):
            with suppress(Rejected):
                if (payload := self._mapped(row)) is not None:
                    contents[index] = fingerprint(payload)
        return contents

    # The entries of a payload

    @cached_property
    def field_ids(self) -> Mapping[str, str] | None:
        """The field that fills each entry of a payload, if the plugin names its entries."""
        return self.service.field_ids(self.target)

    @cached_property
    def columns_by_id(self) -> Mapping[str, Column]:
        """For each entry of a payload that an update may leave out, the column that fills it."""
        columns = {column.field: column for column in self.table.columns}
        if self.field_ids is None:
            return {field: c for field, c in columns.items() if c.name not in self.table.key}
        return {id_: columns[field] for id_, field in self.field_ids.items()}

    @cached_property
    def names_in_hash(self) -> Mapping[str, str]:
        """For each entry of a payload, the label of its digest within a record's hash."""
        columns = self.columns_by_id.items()
        return {id_: field_digest(id_) + field_digest(column.field) for id_, column in columns}

    @cached_property
    def cell_sharers(self) -> list[Column]:
        """The columns that only add to another column's payload entry, such as a range's end."""
        own = {column.name for column in self.columns_by_id.values()}
        return [c for c in self.table.columns if c.name not in own and c.name not in self.table.key]

    def ids_of(self, name: str) -> list[str]:
        """Return the entries of a payload that the column of this name fills."""
        return [id_ for id_, column in self.columns_by_id.items() if column.name == name]

    # Reading back

    def row_of(self, fields: Row | None) -> Row:
        """Return a record's fields as a row, with a null for each column that they lack."""
        return {column.name: (fields or {}).get(column.field) for column in self.table.columns}

    @cached_property
    def field_names(self) -> frozenset[str]:
        return frozenset(column.field for column in self.table.columns)

    def is_whole(self, held: Row | None) -> bool:
        """Return whether a record's fields were read, including links, which `get` may omit."""
        return held is not None and all(c.field in held for c in self.table.columns if c.link)

    def differing_fields(
        self, sent: Row, held: Row, names: Iterable[str], payload: Any = None
    ) -> list[str]:
        """Return the fields among `names` in which a record (`held`) differs from the row `sent`.

        Pass the `payload` that was sent, if it is known, to save mapping the row again.
        """
        suspects = [name for name in names if not _is_identical(sent[name], held.get(name))]
        if not (suspects and (self.format.is_hashed or self.format.hides_fields)):
            return suspects
        if self.field_ids is not None and not self.cell_sharers:  # each field maps by itself
            if payload and self._maps_into({name: held.get(name) for name in suspects}, payload):
                return []
            sent = {name: sent[name] for name in suspects}
        expected = self._visible_digest(sent)
        if self._visible_digest(sent | {name: held.get(name) for name in suspects}) == expected:
            return []
        return [n for n in suspects if self._visible_digest(sent | {n: held.get(n)}) != expected]

    def visible(self, payload: Any) -> Any:
        """Return the part of a payload that reads back as it was written."""
        return self.service.visible(payload, self.target)

    def visible_in(self, held: Row) -> Row:
        """Convert a record's fields to payload form, so that they can be compared with `visible`.

        Empty fields, links and `create_only` columns are left out.
        """
        visible: Row = {}
        for column in self.table.columns:
            if held.get(column.field) is None or column.create_only or column.link:
                continue
            try:
                visible |= self.visible(self.patch({column.name: held[column.field]}))
            except Rejected:
                visible |= dict.fromkeys(self.ids_of(column.name), _UNREADABLE)
        return {id_: value for id_, value in visible.items() if value is not None}

    @property
    def has_unchecked(self) -> bool:
        """Whether `checked` may leave out a part of a payload."""
        return self.format.hides_fields or bool(self.lenient)

    def checked(self, payload: Any) -> Any:
        """Return the part of a payload that `verify` expects to read back."""
        visible = self.visible(payload)
        if not (self.lenient and isinstance(visible, dict)):
            return visible
        columns = self.columns_by_id
        return {
            id_: value
            for id_, value in visible.items()
            if id_ not in columns or columns[id_].name not in self.lenient
        }

    def seen(self, row: Row) -> str | None:
        """Return the digest of the part of this row's payload that `verify` expects to read back.

        Return `None` if the sink would reject one of the values, as it may one that a person typed.
        """
        fields = self.hashed_fields(LISTS.adopt([row])).rows()[0]
        try:
            payload = self._mapped(fields) if self.format.is_hashed else fields
            return fingerprint(self.checked(payload))
        except Rejected:
            return None

    def as_matched(self, row: Row) -> Row:
        """Return a row with its `match` columns as they are compared: no case, no outer spaces."""
        row = as_written(row) if self.format.as_written else row
        texts = (name for name in self.table.match if isinstance(row.get(name), str))
        return row | {name: row[name].strip().casefold() for name in texts}

    def is_unedited(self, row: Row, sync_hash: SyncHash) -> bool:
        """Return whether a record still holds the values from which its hash was computed.

        An adopted record keeps people's spelling of the fields that it was matched by.
        """
        expected = sync_hash.seen or sync_hash.content
        if sync_hash.adopted and self.table.match and self.seen(self.as_matched(row)) == expected:
            return True
        return self.seen(row) == expected

    def _maps_into(self, fields: Row, payload: Row) -> bool:
        """Return whether mapping `fields` gives only scalars, each equal to that in `payload`."""
        try:
            mapped = self._mapped(fields)
        except Rejected:
            return False
        return len(mapped or ()) == len(fields) and all(
            type(value) in _PLAIN
            and type(value) is type(sent := payload.get(id_))
            and value == sent
            for id_, value in mapped.items()
        )

    def _visible_digest(self, fields: Row) -> str | None:
        try:
            return fingerprint(self.visible(self._mapped(fields)))
        except Rejected:
            return None

    def _as_written(self, rows: Page) -> Page:
        if CELLS in rows.columns and self.format.as_written:
            return self.reader.page_of(list(map(as_written, rows.rows())))
        return rows

    def _mapped(self, fields: Row, creating: bool = False) -> Any:
        return self.service.map_row(fields, self.table, self.target, creating)


def _is_identical(first: Any, second: Any) -> bool:
    """Return whether two values have the same JSON, as 1.0 and 1 do, and 1 and True do not."""
    is_equal = type(first) is type(second) and first == second
    return is_equal or as_json(first) == as_json(second)


def refusal_of(error: Rejected, table: Table) -> Refusal:
    """Return a plugin's error as a refusal, with the column in place of the field it names."""
    columns = {column.field: column.name for column in table.columns}
    return Refusal(error.reason, columns.get(error.column or "", error.column))
