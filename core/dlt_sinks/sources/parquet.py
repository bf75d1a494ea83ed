"""Parquet, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dlt_sinks.errors import ConfigError
from dlt_sinks.model import Row
from dlt_sinks.sources.model import Choices, Part, column_names

_BATCH_ROWS = 1000


def read(path: Path, choices: Choices) -> Part:
    with _opened(path) as file:
        names = column_names(file.schema_arrow.names, str(path))
    return Part(str(path), "row", names, enumerate(_rows(path, names), 1))


def _rows(path: Path, names: list[str]) -> Iterator[Row]:
    with _opened(path) as file:
        for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
            columns = [_in_microseconds(column) for column in batch.columns]
            yield from pa.record_batch(columns, names).to_pylist(maps_as_pydicts="strict")


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    # Without a buffer size, pyarrow reads a row group at once, and that may be the whole file.
    with path.open("rb") as raw:
        try:
            yield pq.ParquetFile(raw, buffer_size=1 << 18, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
            raise ConfigError(
                f"{path} cannot be read as Parquet ({error}). Export it again."
            ) from error


def _in_microseconds(column: pa.Array) -> pa.Array:
    """Python's times, and so dlt's, have no nanoseconds."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp("us", kind.tz and "UTC"), safe=kind.unit != "ns")
    return column.cast(pa.time64("us"), safe=False) if pa.types.is_time64(kind) else column
