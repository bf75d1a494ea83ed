"""The primitives of `pages.py` for Arrow arrays, with DuckDB as the scratch database."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dlt_sinks import columnar
from dlt_sinks._engine.duck import DuckScratch
from dlt_sinks._engine.pacing import map_ahead, prefetch
from dlt_sinks._engine.pages import Layout, Page, Scratch, Vector
from dlt_sinks.columnar import JSON
from dlt_sinks.limits import DEEPEST, LARGEST_ROW, is_too_deep
from dlt_sinks.model import T, U


class ArrowLayout(Layout):
    page_size = 50_000

    def scratch(self, schema: str) -> Scratch:
        return DuckScratch(schema, self)

    def ahead(self, items: Iterable[T]) -> Iterator[T]:
        return prefetch(items)

    def map_ahead(self, work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        return map_ahead(work, prefetch(items), workers=2)

    def adopt(self, rows: pa.RecordBatch) -> Page:
        return Page(self, dict(zip(rows.schema.names, rows.columns, strict=True)), rows.num_rows)

    def export(self, page: Page) -> pa.RecordBatch:
        return pa.record_batch(page.columns)

    def shape(self, page: Page) -> object:
        return {name: vector.type for name, vector in page.columns.items()}

    def weight(self, page: Page) -> int:
        return sum(vector.nbytes for vector in page.columns.values())

    def pack(self, page: Page) -> bytes:
        batch, sink = self.export(page), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as stream:
            stream.write_batch(batch)
        return bytes(sink.getvalue().to_pybytes())

    def unpack(self, packed: bytes) -> Page:
        if packed.startswith(b"{"):
            return super().unpack(packed)
        return self.adopt(pa.ipc.open_stream(packed).read_next_batch())

    def vector(self, values: list[Any]) -> Vector:
        vector = pa.array(values)
        return vector.cast(pa.string()) if vector.type == pa.null() else vector

    def values(self, vector: Vector) -> list[Any]:
        return columnar.python_values(vector)

    def repeat(self, value: Any, count: int) -> Vector:
        return pa.nulls(count, pa.string()) if value is None else pa.repeat(value, count)

    def numbers(self, numbers: Sequence[int], plus: int = 0) -> Vector:
        if isinstance(numbers, range):
            return pa.arange(numbers.start + plus, numbers.stop + plus)
        vector = numbers if isinstance(numbers, pa.Array) else pa.array(numbers, pa.int64())
        return pc.add(vector, plus) if plus else vector

    def count(self, vector: Vector, value: Any) -> int:
        return int(vector.null_count if value is None else pc.equal(vector, value).true_count)

    def nulls(self, vector: Vector) -> list[int]:
        return _where(vector.is_null()) if vector.null_count else []

    def starting(self, vector: Vector, prefix: str) -> Sequence[int]:
        mask = pc.starts_with(vector, prefix)
        return range(len(vector)) if mask.true_count == len(vector) else _where(mask)

    def after(self, vector: Vector, count: int) -> Vector:
        return pc.binary_replace_slice(vector, 0, count, "")

    def coalesce(self, vector: Vector, other: Vector) -> Vector:
        return pc.coalesce(vector, other)

    def joined(self, *parts: Vector | str) -> Vector:
        return columnar.joined(*(p if isinstance(p, str) else p.cast(pa.string()) for p in parts))

    def fingerprints(self, columns: Mapping[str, Vector], count: int) -> Vector:
        return columnar.fingerprints(columns, count)

    def dumped(self, vector: Vector) -> Vector:
        if vector.type in (JSON, pa.float64(), pa.binary()):  # their JSON would sort otherwise
            return super().dumped(vector)
        return columnar.json_objects({"value": vector})

    def suspects(self, page: Page) -> Iterator[int]:
        vectors = page.columns.values()
        jsons = [vector.storage for vector in vectors if vector.type == JSON]
        for texts in jsons:
            # Text that is no Unicode can only be in a column of JSON, as an escape.
            yield from _holding(texts, "\\ud")
            long = pc.greater(pc.binary_length(texts), DEEPEST)
            if long.true_count:
                opened = pc.add(*(pc.count_substring(texts, bracket) for bracket in "[{"))
                long = pc.greater(opened, DEEPEST)
            pairs = zip(_where(long), texts.filter(long).to_pylist(), strict=True)
            yield from (index for index, text in pairs if is_too_deep(text))
        sized = jsons + [v for v in vectors if v.type in (pa.string(), pa.binary())]
        if sized and self.weight(page) > LARGEST_ROW:
            sizes = (pc.binary_length(vector).fill_null(0).cast(pa.int64()) for vector in sized)
            yield from _where(pc.greater(reduce(pc.add, sizes), LARGEST_ROW))

    def odd_texts(self, vector: Vector, size: int) -> Iterable[int]:
        return {*_holding(vector, "\0"), *_where(pc.greater(pc.binary_length(vector), size))}

    def _gather(self, vector: Vector, indexes: Sequence[int]) -> Vector:
        return vector.take(self.numbers(indexes))

    def _chain(self, vectors: list[Vector]) -> Vector:
        return pa.concat_arrays(vectors)


ARROW = ArrowLayout()


def _where(mask: pa.Array) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())


def _holding(texts: pa.Array, part: str) -> list[int]:
    is_anywhere = part.encode() in columnar.text_bytes(texts)
    return _where(pc.match_substring(texts, part)) if is_anywhere else []
