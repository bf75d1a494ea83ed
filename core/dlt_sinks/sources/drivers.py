"""Connect to a database, and get one right Python value for each of its types."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from dlt_sinks.convert import as_moment
from dlt_sinks.errors import ConfigError, Rejected
from dlt_sinks.secrets import Secrets, is_secret_name
from dlt_sinks.sources.columns import Unreadable
from dlt_sinks.sources.table import pick

Repair = Callable[[Any], Any]
Result = tuple[list[str], Iterator[list[Any]]]

_INTERVAL = 1186
_POSTGRES_TIMES = (1082, 1083, 1114, 1184, 1266, _INTERVAL)  # oids of date, time and timestamp
_OWN_ARRAYS = "SELECT oid FROM pg_type WHERE typcategory = 'A' AND oid >= 16384"
_TEXT_ARRAY = 1009
_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
}


class Database:
    """An SQLAlchemy URL, or the path of an SQLite or DuckDB file. No error shows its password."""

    fix = "Check --table, or select and cast its columns with --query."
    """The advice if a statement fails."""

    def __init__(self, source: str) -> None:
        self._url = url = _parsed(source) if "://" in source else _of_file(source)
        self.is_duckdb_file = "://" not in source and url.drivername == "duckdb"
        self._is_sqlite = url.get_backend_name() == "sqlite"
        bare = sa.URL.create(url.drivername, None, None, url.host, url.port, url.database)
        self.label = str(bare) if "://" in source else source
        secrets = [url.password or ""]
        for name, values in url.normalized_query.items():
            secrets += values if is_secret_name(name) else ()
        self._secrets = Secrets(secrets, shortest=1)  # drivers echo even a short password
        # SQLite would create the file.
        if self._is_sqlite and "uri" not in url.query and not Path(url.database or "").is_file():
            raise ConfigError(
                f"{self.label}: there is no such file. "
                "Write sqlite:///relative/path.db or sqlite:////absolute/path.db."
            )

    @contextmanager
    def connect(self) -> Iterator["Session"]:
        """Open a session that never commits."""
        advice = "Check the URL, and that the database is running."
        try:
            with self._open() as link:
                advice = self.fix
                yield (_DuckDB if self.is_duckdb_file else Session)(link, self.label)
            return
        except ConfigError:
            raise
        except ImportError as error:
            package = _PACKAGES.get(error.name or "", error.name)
            problem = f"its driver is missing. Run: pip install {package}"
        except sa.exc.NoSuchModuleError:
            problem = (
                f"SQLAlchemy knows no database {self._url.drivername!r}. Correct the URL or "
                "install its dialect; if it is a file's address, download the file first."
            )
        except Exception as error:  # drivers raise what they like
            problem = f"{str(getattr(error, 'orig', None) or error).strip().rstrip('.')}. {advice}"
        # The driver's own error may show the password, so it must not be chained.
        failure = ConfigError(f"{self.label}: {self._secrets.hide(problem)}")
        try:
            raise failure from None
        finally:
            failure.__context__ = None

    def _open(self) -> Any:
        if self.is_duckdb_file:  # SQLAlchemy's dialects for it lag behind both libraries
            import duckdb

            offline: Any = {"autoinstall_known_extensions": False}
            return closing(duckdb.connect(str(self._url.database), read_only=True, config=offline))
        # In its default style, SQLAlchemy takes "%(name)s" in a query for a parameter.
        style = {"paramstyle": "named"} if self._is_sqlite else {}
        return sa.create_engine(self._url, poolclass=sa.NullPool, **style).connect()


def _of_file(source: str) -> sa.URL:
    if not (path := Path(source).expanduser()).is_file():
        raise ConfigError(f"{source}: there is no such file in {Path.cwd()}.")
    with path.open("rb") as file:  # both call their files .db
        is_duckdb = file.read(12).endswith(b"DUCK")
    return sa.URL.create("duckdb" if is_duckdb else "sqlite", database=str(path.resolve()))


def _parsed(source: str) -> sa.URL:
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(re.sub(r"^postgres://", "postgresql://", source))
        # After a bare "@" in a password, the rest of it would pass for the host or the database.
        if url.get_backend_name() == "sqlite" or "@" not in f"{url.host}{url.database}":
            return url
    raise ConfigError(
        "The database URL cannot be read. Write it as dialect://user:password@host:port/database, "
        "with %40 for an @ in the password."
    )


class Session:
    """Reads through an SQLAlchemy connection."""

    def __init__(self, link: Any, label: str) -> None:
        self._link, self._label = link, label
        self._dialect = link.dialect.name
        if self._dialect == "sqlite":
            link.exec_driver_sql("PRAGMA query_only = ON")
        if self._dialect == "postgresql" and (adapt := _POSTGRES_DRIVERS.get(link.dialect.driver)):
            arrays = link.exec_driver_sql(_OWN_ARRAYS).scalars().all()
            adapt(link.connection.driver_connection, arrays)

    def table(self, wanted: str | None) -> sa.Table:
        """Return the table or view called `wanted`, which may start with its schema."""
        inspector = sa.inspect(self._link)
        schema, wanted = _split(wanted, inspector.get_schema_names())
        if not wanted or self._dialect == "sqlite" or not inspector.has_table(wanted, schema):
            names = [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]
            wanted = self._pick(wanted, names)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sa.exc.SAWarning)  # of types that it reads as text
            found = sa.Table(
                wanted, sa.MetaData(), schema=schema, autoload_with=self._link, resolve_fks=False
            )
        for column in found.columns:
            column.type = self._exact_type(column)
        return found

    def read(self, statement: Any) -> Result:
        """Run a SELECT, and return its column names and its rows."""
        result = self._link.execute(statement, execution_options={"yield_per": 1000})
        names = list(result.keys())
        is_mysql = self._dialect in ("mysql", "mariadb")
        repairs = map(_mysql_repair, result.cursor.description) if is_mysql else ()
        return names, _repaired(result, list(repairs) or [_plain] * len(names))

    def literal(self, value: Any) -> sa.ColumnElement[Any]:
        """Return a value to compare with a column. It has no type, and so takes the column's."""
        if self._dialect == "sqlite" and isinstance(value, date):
            value = str(value)[:19]
        return sa.literal(value, sa.types.NullType())

    def _pick(self, wanted: str | None, names: list[str]) -> str:
        if wanted is None:
            tables = ", ".join(sorted(names)) or "none"
            raise ConfigError(f"{self._label}: pass --table or --query. Its tables: {tables}.")
        return pick(wanted, names, "--table", self._label, "table")

    def _exact_type(self, column: sa.Column[Any]) -> sa.types.TypeEngine[Any]:
        """Return the column's type, or another if SQLAlchemy would change or fail on a value."""
        kind = column.type
        if isinstance(kind, mysql.TIME):  # it may be negative, or longer than a day
            return _Read(lambda span: span if span.days else (datetime.min + span).time())
        if isinstance(kind, mysql.SET):
            return _Read(lambda set_: [name for name in kind.values if name in _members(set_)])
        if isinstance(kind, sa.Float | mysql.JSON):
            return sa.types.NullType()
        if self._dialect != "sqlite":
            return kind
        # SQLite enforces no type. SQLAlchemy would round a decimal, and take "false" for true.
        if isinstance(kind, sa.Boolean):
            return _Read(lambda value: bool(value) if value in (0, 1) else value)
        if isinstance(kind, sa.Numeric):
            return sa.types.NullType()
        parse = kind.dialect_impl(self._link.dialect).result_processor(self._link.dialect, None)
        return _Read(_forgiving(parse)) if parse else kind


class _DuckDB(Session):
    """Reads through DuckDB's own client."""

    def __init__(self, link: Any, label: str) -> None:
        self._link, self._label = link, label

    def table(self, wanted: str | None) -> sa.Table:
        tables = self._link.sql("SELECT table_schema, table_name FROM information_schema.tables")
        known = tables.fetchall()
        schema, wanted = _split(wanted, [schema for schema, _ in known])
        name = self._pick(wanted, [name for home, name in known if home == (schema or "main")])
        path = ".".join('"' + part.replace('"', '""') + '"' for part in (schema or "main", name))
        columns = [
            sa.Column(column, sa.types.NullType(), primary_key=key == "PRI", quote=True)
            for column, _, _, key, *_ in self._link.sql(f"DESCRIBE {path}").fetchall()
        ]
        return sa.Table(name, sa.MetaData(), *columns, schema=schema, quote=True, quote_schema=True)

    def read(self, statement: Any) -> Result:
        sql = str(statement.compile(compile_kwargs={"literal_binds": True}))
        if (rows := self._link.sql(sql)) is None:
            raise ValueError("it returns no rows")
        kinds = [str(kind) for kind in rows.types]
        # Its client would give 9999-12-31 for infinity, and 0.10000000149 for the FLOAT 0.1.
        as_text = [re.fullmatch(r"DATE|FLOAT|TIMESTAMP[\w ]*", kind) for kind in kinds]
        casts = (f"#{n}::VARCHAR" if cast else f"#{n}" for n, cast in enumerate(as_text, 1))
        readers: dict[str, Repair] = {"FLOAT": float, "JSON": json.loads}
        repairs = [
            readers.get(kind, _forgiving(as_moment) if cast else _plain)
            for kind, cast in zip(kinds, as_text, strict=True)
        ]
        names = rows.columns
        result = self._link.execute(f"SELECT {', '.join(casts)} FROM ({sql})")
        return names, _repaired(iter(result.fetchone, None), repairs)

    def literal(self, value: Any) -> sa.ColumnElement[Any]:
        if isinstance(value, bytes):
            value = "".join(f"\\x{byte:02x}" for byte in value)
        return sa.literal(value if isinstance(value, int | float) else str(value))


class _Read(sa.TypeDecorator[Any]):
    """A column type that gives `read` the driver's value."""

    impl = sa.types.NullType
    cache_ok = True

    def __init__(self, read: Repair) -> None:
        super().__init__()
        self.read = read

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return None if value is None else self.read(value)


def _split(wanted: str | None, schemas: Sequence[str]) -> tuple[str | None, str | None]:
    schema, _, name = (wanted or "").partition(".")
    return (schema, name) if name and schema in schemas else (None, wanted)


def _repaired(rows: Iterable[Sequence[Any]], repairs: Sequence[Repair]) -> Iterator[list[Any]]:
    for row in rows:
        yield [v if v is None else repair(v) for repair, v in zip(repairs, row, strict=True)]


def _forgiving(parse: Repair, errors: Any = (ValueError, TypeError, Rejected)) -> Repair:
    """Make `parse` return the text that it cannot read, so that only its row is at stake."""

    def read(value: Any) -> Any:
        try:
            return parse(value)
        except errors:
            is_bytes = isinstance(value, bytes | memoryview)
            return Unreadable(bytes(value).decode(errors="replace") if is_bytes else value)

    return read


def _plain(value: Any) -> Any:
    if isinstance(value, memoryview | bytearray):
        return bytes(value)
    return list(value) if isinstance(value, tuple) else value


def _members(set_: Any) -> Any:
    return set_.split(",") if isinstance(set_, str) else set_


def _mysql_repair(column: Sequence[Any]) -> Repair:
    """Choose by the type's code in MySQL's protocol, which is all that a query tells."""
    code, size = column[1], column[3]

    def bits(value: Any) -> Any:
        if not isinstance(value, bytes | bytearray):
            return value
        return any(value) if size == 1 else int.from_bytes(value, "big")

    def moment(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return None if value.startswith("0000-00-00") else Unreadable(value)

    repairs: dict[int, Repair] = {7: moment, 10: moment, 12: moment, 16: bits, 245: json.loads}
    return repairs.get(code, _plain)


def _adapt_psycopg(connection: Any, arrays: Sequence[int]) -> None:
    """Read arrays of enums as lists, and times that Python lacks as text, on this connection."""
    from psycopg import DataError, adapt, pq

    adapters = connection.adapters
    strict = {oid: adapters.get_loader(oid, pq.Format.TEXT) for oid in _POSTGRES_TIMES}

    class Forgiving(adapt.Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._read = _forgiving(strict[oid](oid, context).load, (DataError, ValueError))

        def load(self, data: Any) -> Any:
            return self._read(data)

    for oid in strict:
        adapters.register_loader(oid, Forgiving)
    for oid in arrays:
        adapters.register_loader(oid, adapters.get_loader(_TEXT_ARRAY, pq.Format.TEXT))


def _adapt_psycopg2(connection: Any, arrays: Sequence[int]) -> None:
    """Adapt psycopg2 likewise. It would give 9999-12-31 for infinity and 00:00 for 24:00."""
    extensions = import_module("psycopg2.extensions")

    def read(oid: int, text: str | None, cursor: Any) -> Any:
        if text and (text.endswith("infinity") or (text[:3] == "24:" and oid != _INTERVAL)):
            return Unreadable(text)
        return _forgiving(lambda one: extensions.string_types[oid](one, cursor))(text)

    kinds = [extensions.new_type((oid,), "TIME", partial(read, oid)) for oid in _POSTGRES_TIMES]
    kinds += [extensions.new_array_type((oid,), "LIST", extensions.UNICODE) for oid in arrays]
    for kind in kinds:
        extensions.register_type(kind, connection)


_POSTGRES_DRIVERS = {"psycopg": _adapt_psycopg, "psycopg2": _adapt_psycopg2}
