"""Name and digest a batch of rows: `Mapper.read`, by column."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dlt_sinks.changes.diff import resend_group
from dlt_sinks.changes.markers import CONTENT, KEYED, UNKNOWN
from dlt_sinks.changes.model import Refusal
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.columnar import fingerprints, joined, json_objects, python_rows
from dlt_sinks.errors import Rejected
from dlt_sinks.model import Row

ENTRIES = pa.schema(
    {
        "key": pa.string(),
        "position": pa.int64(),
        "stamp": pa.string(),  # as a new record would get it
        "row": pa.string(),
        "rank": pa.string(),
        "deletes": pa.bool_(),
    }
)


@dataclass(frozen=True)
class ColumnMapper:
    by_row: Mapper

    @property
    def has_keys(self) -> bool:
        return bool(self.by_row.table.key)

    @property
    def by_position(self) -> bool:
        """Whether rows are known only by their place in the load."""
        rules = self.by_row.rules
        return not (self.has_keys or rules.has_cursor or rules.mirror)

    def to_send(self, rows: pa.RecordBatch) -> pa.Array | None:
        """Which of some rows with no key are sent. `None` if all are."""
        flag = self.by_row.rules.hard_delete
        return pc.invert(_are_set(rows[flag])) if flag else None

    def fields(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = self.by_row.table.columns
        return rows.select([c.name for c in columns]).rename_columns([c.field for c in columns])

    def entries(
        self, rows: pa.RecordBatch, positions: pa.Array, keys: pa.Array | None = None
    ) -> pa.RecordBatch:
        """Pass the keys of rows that are known by position."""
        table, rules, count = self.by_row.table, self.by_row.rules, rows.num_rows
        nothing = pa.nulls(count, pa.string())
        content = fingerprints({c.field: rows[c.name] for c in table.columns}, count)
        source = nothing
        if not (rules.merges and self.has_keys):
            as_it_is = {c.name: c.field for c in table.columns} == {n: n for n in _own(rows)}
            source = content if as_it_is else _digests(rows, _own(rows))
        stamp: list[object] = [content]
        if source is not nothing and rules.strategy != "replace":
            stamp += [";row=", source]
        if group := resend_group(rules):
            stamp += [f";group={group}"]
        return pa.record_batch(
            [
                self._keys(rows, source) if keys is None else keys,
                positions,
                joined(*stamp) if len(stamp) > 1 else content,
                source,
                json_objects({"rank": rows[rules.dedup_sort]}) if rules.dedup_sort else nothing,
                _are_set(rows[rules.hard_delete] if rules.hard_delete else nothing),
            ],
            schema=ENTRIES,
        )

    def unknown_keys(self, rows: pa.RecordBatch) -> pa.Array:
        rest = [name for name in _own(rows) if name not in self.by_row.table.key]
        return joined(UNKNOWN, _digests(rows, rest))

    def refusal(self, row: Row) -> Refusal:
        """Why a row has no key."""
        try:
            self.by_row.key(row, position=0)
        except Rejected as error:
            return self.by_row.refusal(error)
        return Refusal("the plugin gave it no key")

    def _keys(self, rows: pa.RecordBatch, source: pa.Array) -> pa.Array:
        table, rules = self.by_row.table, self.by_row.rules
        if not self.has_keys:
            sent = [column.name for column in table.columns]
            return joined(CONTENT, source if rules.has_cursor else _digests(rows, sent))
        keys = self.by_row.plugin.call("idempotency_keys", rows=rows, table=table)
        if keys is None:
            keys = pa.array(map(self._key_or_none, python_rows(rows)), pa.string())
        else:
            keys = joined(KEYED, keys)
        lacking = pc.or_kleene(keys.is_null(), pc.match_substring(keys, "\0"))
        for name in table.key:
            lacking = pc.or_(lacking, rows[name].is_null())
        if not lacking.true_count:
            return keys
        return pc.replace_with_mask(keys, lacking, self.unknown_keys(rows.filter(lacking)))

    def _key_or_none(self, row: Row) -> str | None:
        try:
            key = self.by_row.key(row, position=0)
        except Rejected:
            return None
        return key if key.startswith(KEYED) else None


def _own(rows: pa.RecordBatch) -> list[str]:
    return [name for name in rows.schema.names if not name.startswith("_dlt_")]


def _digests(rows: pa.RecordBatch, names: list[str]) -> pa.Array:
    return fingerprints({name: rows[name] for name in names}, rows.num_rows)


def _are_set(flags: pa.Array) -> pa.Array:
    return flags.fill_null(False) if flags.type == pa.bool_() else flags.is_valid()
