"""A table's requests, and the calls that they make of changes. Pure, but for `records`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

from dlt_sinks import Change, Column, ConfigError, Record, Rejected, Row, Table
from dlt_sinks.errors import suggest
from dlt_sinks.values import as_json, as_text, digest, similar_names
from dlt_sinks_rest.client import Call, Client
from dlt_sinks_rest.config import Config, Write
from dlt_sinks_rest.records import Records, with_markers
from dlt_sinks_rest.templates import filled, placeholders

_LONGEST_PREVIEW = 2000


@dataclass
class Target:
    table: Table
    config: Config
    client: Client
    records: Records

    @classmethod
    def of(cls, client: Client, table: Table, last_address: str | None) -> "Target":
        config = Config(table.options)
        config.check()
        if table.on_delete == "delete" and not config.delete and table.columns:
            raise ConfigError("on_delete='delete' needs the request `delete`. Set it, or 'keep'.")
        target = cls(table, config, client, Records(client, config, table))
        if table.columns:
            target._check_columns()
        if last_address and not (config.listing or config.upsert or table.options.collection):
            target._check_collection(last_address)
        return target

    @property
    def address(self) -> str:
        """The table's address: a digest of `base_url`, then `collection` or the path of `create`.

        `base_url` is digested because a webhook's is a secret.
        """
        create = self.config.create
        assert create
        path, _, query = create.path.partition("?")
        params = [*parse_qsl(query), *((name, as_text(one)) for name, one in create.params.items())]
        made_at = f"/{path.strip('/')}?{urlencode(sorted(params), safe='{}')}".rstrip("?")
        return (
            f"{digest(self.client.base_url.rstrip('/'))} {self.table.options.collection or made_at}"
        )

    @cached_property
    def unsent_fields(self) -> set[str]:
        """The fields that no write names. They stay out of the payload, so they cause no update."""
        named, columns = self.config.named_fields, self.table.columns
        kept = {*map(self._field, named or ()), *(column.field for column in self._key_columns)}
        return {column.field for column in columns} - kept if named else set()

    @cached_property
    def _key_columns(self) -> list[Column]:
        return [column for column in self.table.columns if column.name in self.table.key]

    def write_for(self, change: Change) -> Write | None:
        config = self.config
        if change.op == "delete":
            return config.update if change.release else config.delete
        return config.create if change.op == "create" else config.update

    def call(self, write: Write, changes: Sequence[Change]) -> Call:
        """Return the call that sends these changes: one, unless the request is for a batch."""
        ids = [change.remote_id for change in changes if change.remote_id]
        listed = self.records.known(ids) if self._needs_listed(write) else {}
        value = partial(self.value, listed=listed)
        if not write.is_batch:
            return Call.of(write, partial(value, changes[0]))

        def of_batch(name: str) -> Any:
            if name == "ids":
                return [value(change, "id") for change in changes]
            if name != "records":
                return self.table.name
            if write.item == "{record}":
                return [value(change, "record") for change in changes]
            return [filled(write.item, partial(value, change)) for change in changes]

        return Call.of(write, of_batch)

    def value(self, change: Change, name: str, listed: dict[str, Record]) -> Any:
        """Return a placeholder's value for one change. `listed` has the records, by id."""
        if name == "record":
            return self._record(change, listed)
        kind, _, part = name.partition(".")
        if kind == "record":
            return self._record(change, listed).get(self._field(part))
        if kind == "key":
            key = change.key or (self._listed_key(change) if self.table.key else {})
            return key[part if part in key else similar_names(part, key)[0]] if part else key
        if kind == "id" and change.remote_id is None:
            raise Rejected("the service's id of its record is not known. Set `list`, to find it")
        if kind == "id":
            return self._restore_id_type(as_text(change.remote_id))
        return self.table.name if kind == "table" else getattr(change, kind)

    def preview(self, changes: Sequence[Change]) -> str:
        if (write := self.write_for(changes[0])) is None:
            return "nothing"
        call = self.call(write, changes if write.is_batch else changes[:1])
        headers = [f"[{name}: {value}]" for name, value in call.headers.items()]
        body = [] if call.body is None else [as_json(call.body)[:_LONGEST_PREVIEW]]
        # Only the path is shown of the address: the rest may be a webhook's secret.
        url = self.client.url(call).replace(self.client.base_url.rstrip("/"), "", 1) or "/"
        return " ".join([call.method, url, *headers, *body])

    def _needs_listed(self, write: Write) -> bool:
        return bool(self.config.markers_in) and write is self.config.update

    def _record(self, change: Change, listed: dict[str, Record]) -> Row:
        fields, markers_in = change.payload or {}, self.config.markers_in
        if not self.config.listing:
            return fields
        if markers_in and markers_in not in fields and change.remote_id in listed:
            # The text has not changed in the source, so it stays as people have left it.
            fields = {**fields, markers_in: (listed[change.remote_id].row or {}).get(markers_in)}
        markers = ("", "") if change.release else (change.sync_key, change.sync_hash)
        return with_markers(fields, *markers, markers_in)

    def _listed_key(self, change: Change) -> Row:
        """Return the key of a deleted row that a rebuilt ledger knows only by its record."""
        record = self.records.known([change.remote_id]).get(change.remote_id or "")
        row = (record and record.row) or {}
        key = {c.name: row.get(c.field) for c in self._key_columns}
        if not key or len(key) < len(self.table.key) or None in key.values():
            raise Rejected("its key is not known. Name the record by {id}")
        return key

    def _field(self, name: str) -> str:
        fields = [column.field for column in self.table.columns]
        return next(iter(similar_names(name, fields)), name)

    def _restore_id_type(self, remote_id: str) -> str | int:
        """Return an id as the type that it came with. The ledger keeps it as text."""
        is_number = (
            remote_id.isascii() and remote_id.isdecimal() and str(int(remote_id)) == remote_id
        )
        is_text = self.records.has_text_ids
        if is_text is None and self.config.create and self.config.create.has_own_id:
            is_text = any(c.type == "text" for c in self._key_columns)
        return int(remote_id) if is_number and not is_text and int(remote_id) < 2**63 else remote_id

    def _check_collection(self, last_address: str) -> None:
        """Raise if the path of `create` has changed since the last run.

        With no `list`, only the user knows whether the new path leads to the same records.
        """
        last_host, _, last = last_address.partition(" ")
        host, _, now = self.address.partition(" ")
        if last_host == host and last != now:
            raise ConfigError(
                f"records were made at {last!r}, and `create` now leads to {now!r}. If they are "
                f"there too, set collection={last!r}. To send every row anew, set "
                f"collection={now!r}."
            )

    def _check_columns(self) -> None:
        table, fields = self.table, [column.field for column in self.table.columns]
        if (
            self.config.update
            and not self.config.patches
            and any(c.create_only for c in table.columns)
        ):
            raise ConfigError(
                "`create_only` needs an `update` by PATCH with {record}. Any other would clear "
                "the field. Change that request, or remove the option."
            )
        fields += filter(None, [self.config.markers_in])
        for write in self.config.writes:
            for name in write.all_names.union(placeholders(write.id)):
                kind, _, part = name.partition(".")
                choices = table.key if kind == "key" else fields
                if kind == "key" and part and not table.key:
                    raise ConfigError(f"{{{name}}} needs a key. Give the resource a primary_key.")
                if part and not similar_names(part, choices):
                    what = "column of the key" if kind == "key" else "field that is sent"
                    raise ConfigError(f"{{{name}}} names no {what}. {suggest(part, choices)}")
