"""DuckDB as the scratch database for pages of Arrow arrays.

Copying rows into DuckDB costs more than joining them. So a table's pages wait in Arrow files,
which a query reads in place, until a statement changes that table.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import pyarrow as pa

from dlt_sinks._engine.pages import Layout, Page, Scratch

_CHANGES = re.compile(r"\s*(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)").match


class _Spool:
    """Batches of one schema in a file. DuckDB reads it from the start for each scan."""

    def __init__(self, folder: str, schema: pa.Schema) -> None:
        self.name = f"spool_{uuid4().hex}"
        self.schema = schema
        self._path = Path(folder, self.name)
        self._file = pa.OSFile(str(self._path), "w")
        self.add = pa.ipc.new_stream(self._file, schema).write_batch

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.ipc.open_stream(pa.OSFile(str(self._path))).__arrow_c_stream__()

    def close(self) -> None:
        self._file.close()
        self._path.unlink()


class DuckScratch(Scratch):
    def __init__(self, schema: str, layout: Layout) -> None:
        import duckdb

        self._layout = layout
        self._folder = TemporaryDirectory(prefix="dlt-sinks-")
        settings: Any = {
            "memory_limit": "150MB",
            "threads": 2,  # each needs memory of its own
            "temp_directory": self._folder.name,
            # It cannot tell a spool's size, so it joins as written: the smaller side goes right.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
        self._duck = duckdb.connect(config=settings)
        self._duck.execute("SET enable_progress_bar = false;" + schema)
        self._types: defaultdict[str, dict[str, str]] = defaultdict(dict)
        columns = "SELECT table_name, column_name, data_type FROM duckdb_columns"
        for table, name, kind in self._duck.execute(columns).fetchall():
            self._types[table][name] = kind
        self._spools: dict[str, dict[pa.Schema, _Spool]] = {}

    def close(self) -> None:
        self._duck.close()
        for table in list(self._spools):
            self._drop_spools(table)
        self._folder.cleanup()

    def add(self, table: str, page: Page) -> None:
        batch, spools = self._layout.export(page), self._spools.setdefault(table, {})
        if batch.schema not in spools:
            spools[batch.schema] = _Spool(self._folder.name, batch.schema)
        spools[batch.schema].add(batch)

    def empty(self, table: str) -> None:
        self._drop_spools(table)
        super().empty(table)

    def run(self, statement: str, *values: Any) -> list[Any]:
        with self._duck.cursor() as cursor:
            if (changed := _CHANGES(statement)) and (table := changed[1]) in self._spools:
                cursor.execute(f"INSERT INTO {table} {self._spooled(cursor, table)}")
                self._drop_spools(table)
            self._show_spools(cursor, statement)
            return cursor.execute(statement, values).fetchall()

    def pages(self, query: str) -> Iterator[Page]:
        with self._duck.cursor() as cursor:
            self._show_spools(cursor, query)
            batches: Any = cursor.sql(query).to_arrow_reader(self._layout.page_size)
            yield from map(self._layout.adopt, batches)

    def _show_spools(self, cursor: Any, statement: str) -> None:
        """Hide each table behind a view that has its spools too, for this cursor alone."""
        for table in self._spools.keys() & re.findall(r"\w+", statement):
            whole = f"FROM memory.{table} UNION ALL {self._spooled(cursor, table)}"
            cursor.execute(f"CREATE TEMPORARY VIEW {table} AS {whole}")

    def _spooled(self, cursor: Any, table: str) -> str:
        """Return a query of a table's spools, with the table's columns and types."""
        queries = []
        for spool in self._spools[table].values():
            cursor.register(spool.name, spool)
            columns = (
                f"{name if name in spool.schema.names else 'NULL'}::{kind}"
                for name, kind in self._types[table].items()
            )
            queries.append(f"SELECT {', '.join(columns)} FROM {spool.name}")
        return " UNION ALL ".join(queries)

    def _drop_spools(self, table: str) -> None:
        for spool in self._spools.pop(table, {}).values():
            spool.close()
