"""The SQLite file: opening it, sharing it between threads, and locking a name in it."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import sqlite

from dlt_sinks.errors import ConfigError, Fatal
from dlt_sinks.ledger import schema
from dlt_sinks.values import digest

_BUSY_SECONDS = 30


class Database:
    def __init__(self, connection: sa.Connection, path: Path) -> None:
        self._connection = connection
        self._turn = threading.RLock()
        self.path = path

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Durable once it ends. One inside another is part of it."""
        with self._turn:
            if self._connection.in_transaction():
                yield
                return
            try:
                with self._connection.begin():
                    yield
            except sa.exc.DBAPIError as error:
                raise _unusable(self.path, error.orig) from error

    def run(self, statement: sa.Executable, values: Any = None) -> list[Any]:
        """Execute a statement, once for each of `values` if it is a list. Return its rows."""
        if values == []:
            return []
        with self.transaction():
            result = self._connection.execute(statement, values)
            return list(result) if result.returns_rows else []

    def put(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Insert rows, over any that have their primary keys."""
        self.run(_upsert(table), list(rows))

    def lock(self, *name: str) -> FileLock:
        """A lock among all who use this ledger. It dies with its holder."""
        return _lock(self.path, digest(name))


@cache
def _upsert(table: sa.Table) -> sa.Executable:
    insert = sqlite.insert(table)
    values = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key.columns, set_=values)


def _lock(path: Path, name: str) -> FileLock:
    folder = path.with_name(path.name + ".locks")
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / name)


@contextmanager
def open_database(url: str) -> Iterator[Database]:
    path = _path(url)
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"check_same_thread": False, "timeout": _BUSY_SECONDS},
        poolclass=sa.NullPool,
        hide_parameters=True,
    )
    try:
        with _lock(path, "setup"):
            # The quarantine holds whole rows, so the file is its owner's alone.
            path.touch(mode=0o600)
            connection = engine.connect()
            _set_up(connection, path)
    except (OSError, sa.exc.DBAPIError) as error:
        raise _unusable(path, getattr(error, "orig", error)) from error
    with connection:
        yield Database(connection, path)


def _path(url: str) -> Path:
    try:
        parsed = sa.make_url(url)
    except sa.exc.ArgumentError:
        parsed = None
    if (
        not parsed
        or parsed.get_backend_name() != "sqlite"
        or parsed.database in (None, "", ":memory:")
    ):
        raise ConfigError("`ledger` must be the URL of a SQLite file, like sqlite:///ledger.db.")
    return Path(str(parsed.database)).expanduser().resolve()


def _set_up(connection: sa.Connection, path: Path) -> None:
    version = None
    if sa.inspect(connection).has_table(schema.format_version.name):
        version = connection.scalar(sa.select(schema.format_version))
    if version is not None and version > schema.FORMAT:
        connection.close()
        raise ConfigError(
            f"the ledger {path} has format {version}, and this release reads up to "
            f"{schema.FORMAT}. Upgrade dlt-sinks."
        )
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "cache_size = -32000"):
        connection.exec_driver_sql(f"PRAGMA {pragma}")
    if version is None:
        schema.metadata.create_all(connection)
        connection.execute(schema.format_version.insert().values(version=schema.FORMAT))
    connection.commit()


def _unusable(path: Path, cause: object) -> Fatal:
    return Fatal(
        f"the ledger {path} cannot be used ({cause}). "
        "Check that it is a ledger, that you may write there and that the disk has room."
    )
