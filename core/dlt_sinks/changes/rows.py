"""Name a row and map it."""

from dataclasses import dataclass
from typing import Any

from dlt_sinks.changes.markers import CONTENT, KEYED, POSITION, UNKNOWN
from dlt_sinks.changes.model import Entry, Refusal, Rules
from dlt_sinks.errors import LoadDiscarded, Rejected
from dlt_sinks.model import Row, Table
from dlt_sinks.plugin import Plugin
from dlt_sinks.values import fingerprint, key_digest


@dataclass(frozen=True)
class Mapper:
    plugin: Plugin
    table: Table
    rules: Rules
    target: Any

    def read(self, row: Row, position: int, key: str | None = None) -> tuple[str, Entry | None]:
        """The row's key, and its entry unless the plugin drops it. Pass a key that is known."""
        try:
            if key is None or key.startswith(UNKNOWN):
                key = self.key(row, position)
        except Rejected as error:
            return self.unknown_key(row), Entry(position, refusal=self.refusal(error))
        rules = self.rules
        rank = row.get(rules.dedup_sort) if rules.dedup_sort else None
        if rules.hard_delete and _is_set(row.get(rules.hard_delete)):
            return key, Entry(position, rank=rank, delete=True)
        source = "" if rules.merges and key.startswith(KEYED) else self._row_digest(row)
        try:
            payload = self.payload(row, creating=False)
        except Rejected as error:
            return key, Entry(position, "", source, rank, refusal=self.refusal(error))
        return key, None if payload is None else Entry(position, fingerprint(payload), source, rank)

    def payload(self, row: Row, *, creating: bool) -> Any:
        left_out = () if creating else self.rules.create_only
        fields = {c.field: row.get(c.name) for c in self.table.columns if c.name not in left_out}
        if not self.plugin.has("map_row"):
            return fields
        return self.plugin.call("map_row", row=fields, table=self.table, target=self.target)

    def key_values(self, row: Row) -> Row:
        return {column: row.get(column) for column in self.table.key}

    def unknown_key(self, row: Row) -> str:
        """What a row is filed under while it lacks a key. It stays the same once it has one."""
        rest = {name: value for name, value in row.items() if name not in self.table.key}
        return UNKNOWN + self._row_digest(rest)

    def refusal(self, error: Rejected) -> Refusal:
        """Plugins name fields, and users know columns."""
        columns = {column.field: column.name for column in self.table.columns}
        return Refusal(error.reason, columns.get(error.column or "", error.column))

    def key(self, row: Row, position: int) -> str:
        for column in self.table.key:
            if row.get(column) is None:
                raise Rejected("the key is null", column)
        if self.plugin.has("idempotency_key"):
            key = self.plugin.call("idempotency_key", row=row, table=self.table)
        else:
            key = key_digest(row, self.table.key)
        if key is not None:
            if "\0" in str(key):
                raise Rejected("the key has a NUL character, which no ledger can hold")
            return f"{KEYED}{key}"
        self.check_keyless()
        rules = self.rules
        if rules.has_cursor:
            return CONTENT + self._row_digest(row)
        if rules.mirror:
            # Only what is sent, or a column that nobody sees would replace every record.
            return CONTENT + self._row_digest({c.name: row.get(c.name) for c in self.table.columns})
        return f"{POSITION}{rules.load_id}-{position}"

    def check_keyless(self) -> None:
        if self.rules.merges and self.rules.strategy != "delete-insert":
            raise LoadDiscarded(
                f"the merge strategy {self.rules.strategy!r} needs a key. "
                "Give the resource a primary_key, or the sink a `key`."
            )

    @staticmethod
    def _row_digest(row: Row) -> str:
        return fingerprint(
            {name: value for name, value in row.items() if not name.startswith("_dlt_")}
        )


def _is_set(flag: Any) -> bool:
    """As dlt reads a `hard_delete` column: true, or anything but null if it is no boolean."""
    return flag is not None and flag is not False
