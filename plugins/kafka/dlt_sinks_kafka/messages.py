"""Turn a batch into messages."""

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dlt_sinks import ColumnBatch, Rejected
from dlt_sinks.columnar import joined, json_column, json_objects, text_column
from dlt_sinks.values import as_json
from dlt_sinks_kafka import avro, fields, json_schema, keys
from dlt_sinks_kafka.topics import Topic
from dlt_sinks_kafka.writer import Part

_PART = 5000


def parts(batch: ColumnBatch, topic: Topic, encoders: Executor) -> Iterator[Part]:
    """Yield the batch's messages in order, and reject the rows that can have none."""
    if batch.columns is None and topic.shape.message_key:
        return  # no message has the row's key, so a tombstone would delete nothing
    slices = [_Slice(batch, topic, start) for start in range(0, len(batch), _PART)]
    # Arrow leaves Python's lock while it encodes, and the producer does not: so all of it first.
    encoded = list(encoders.map(_Slice.values, slices))
    for one, values in zip(slices, encoded, strict=True):
        part = one.part(values)
        for index, error in sorted(one.refused.items()):
            batch.reject(batch[one.indexes[index]], error.reason, error.column)
        yield part


class _Slice:
    """Encodes a range of a batch's changes. The indexes in `refused` count from its start."""

    def __init__(self, batch: ColumnBatch, topic: Topic, start: int) -> None:
        self.indexes = range(len(batch))[start : start + _PART]
        self.refused: fields.Refused = {}
        self._batch = batch
        self._topic = topic
        self._shape = topic.shape
        self._options = topic.options
        self._span = span = slice(start, start + _PART)
        self._now = int(time.time() * 1000)
        self._is_delete = batch.columns is None
        self._keys = None if batch.keys is None else batch.keys[span]
        self._rows: Mapping[str, pa.Array] = {}
        if batch.columns is not None:
            self._rows = {name: batch.columns[name][span] for name in batch.columns.schema.names}

    def values(self) -> Any:
        """Return the messages' values: an Arrow array of JSON, or a list of bytes."""
        if self._is_delete and not self._options.envelope:
            return [None] * len(self.indexes)
        rows = self._keys_as_rows() if self._is_delete else self._rows
        return self._avro(rows) if self._options.format == "avro" else self._json(rows)

    def part(self, values: Any) -> Part:
        values = values if isinstance(values, list) else _bytes(values)
        part = Part(self.indexes, values, self._message_keys(), self._headers(), self._timestamps)
        if self._is_delete:
            self.refused.clear()  # a key that no longer fits its field is null in `before`
            return part.with_tombstones() if self._options.envelope else part
        return part.without(self.refused)

    def _json(self, rows: Mapping[str, pa.Array]) -> pa.Array:
        columns = self._shape.columns
        if self._shape.schema:
            rows = json_schema.convert_columns(
                rows, [c for c in columns if c.field in rows], self.refused
            )
        decimals = self._shape.decimal_fields
        rows = {name: text_column(one) if name in decimals else one for name, one in rows.items()}
        texts = json_objects(rows) if rows else pa.repeat("{}", len(self.indexes))
        if self._options.envelope:
            both = ["null", texts] if not self._is_delete else [texts, "null"]
            source = as_json(self._source)[:-1]
            texts = joined(
                *('{"before":', both[0], ',"after":', both[1], f',"source":{source},"ts_ms":'),
                pa.array(self._changed_at).cast(pa.string()),
                *('},"op":"', self._ops, f'","ts_ms":{self._now}}}'),
            )
        if self._shape.schema:
            return pc.binary_join_element_wise(self._topic.header, texts.view(pa.binary()), b"")
        return texts

    def _avro(self, rows: Mapping[str, pa.Array]) -> list[bytes | None]:
        columns = [column for column in self._shape.columns if column.field in rows]
        records = avro.records(rows, columns, self.refused) or [{}] * len(self.indexes)
        if self._options.envelope:
            side, ops = "before" if self._is_delete else "after", self._ops.to_pylist()
            records = [
                {side: row, "source": self._source | {"ts_ms": at}, "op": op, "ts_ms": self._now}
                for row, at, op in zip(records, self._changed_at, ops, strict=True)
            ]
        encode = avro.encoder(self._shape.schema or {}, self._topic.header)
        values: list[bytes | None] = []
        for index, record in enumerate(records):
            try:
                values.append(encode(record))
            except Rejected as error:
                values.append(None)
                self.refused.setdefault(index, error)
        return values

    def _keys_as_rows(self) -> dict[str, pa.Array]:
        columns = self._shape.key
        rows = [keys.as_row(key, columns) for key in self._keys.to_pylist()]  # type: ignore[union-attr]
        return {c.field: json_column(row.get(c.field) for row in rows) for c in columns}

    def _message_keys(self) -> Sequence[bytes | None]:
        texts = self._keys
        if columns := self._shape.message_key:
            for column in columns:
                for index in pc.indices_nonzero(self._rows[column.field].is_null()).to_pylist():
                    self.refused.setdefault(index, Rejected("the key is null", column.field))
            texts = keys.of_columns({column.name: self._rows[column.field] for column in columns})
        return [None] * len(self.indexes) if texts is None else _bytes(texts)

    def _headers(self) -> list[dict[str, str]] | None:
        fixed, columns = self._options.headers, self._shape.headers
        texts = (
            {} if self._is_delete else {c.field: text_column(self._rows[c.field]) for c in columns}
        )
        if self._options.id_header or not self._options.transactions:
            texts["delivery_id"] = self._batch.delivery_ids[self._span]
        if not texts:
            return [fixed] * len(self.indexes) if fixed else None
        rows = zip(*(one.to_pylist() for one in texts.values()), strict=True)
        return [
            fixed | {name: text for name, text in zip(texts, row, strict=True) if text is not None}
            for row in rows
        ]

    @cached_property
    def _timestamps(self) -> list[int] | None:
        if self._is_delete or not (column := self._shape.timestamp):
            return None
        return fields.milliseconds(self._rows[column.field], column, self.refused)

    @property
    def _changed_at(self) -> list[int]:
        return [at or self._now for at in self._timestamps or [0] * len(self.indexes)]

    @property
    def _ops(self) -> pa.Array:
        """Debezium's `op` for each change: c, u or d, the first letter of our own."""
        return pc.utf8_slice_codeunits(self._batch.ops[self._span], 0, 1)

    @cached_property
    def _source(self) -> dict[str, Any]:
        table = self._topic.table
        return {"connector": "dlt-sinks", "name": table.stream, "table": table.name}


def _bytes(texts: pa.Array) -> list[bytes]:
    return list(texts.view(pa.binary()).to_pylist())
