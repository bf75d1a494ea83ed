"""Connect to a database, and keep its password out of every error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from dlt_sinks.errors import ConfigError
from dlt_sinks.secrets import Secrets, is_secret_name

_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "MySQLdb": "mysqlclient",
    "mysql": "mysql-connector-python",
}


class Database:
    def __init__(self, source: str) -> None:
        self._url = url = _parsed(source)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        bare = sa.URL.create(url.drivername, None, None, url.host, url.port, url.database)
        self.label = str(bare)
        secrets = [url.password or ""]
        for name, values in url.normalized_query.items():
            secrets += values if is_secret_name(name) else ()
        self._secrets = Secrets(secrets, shortest=1)  # drivers echo even a short password
        # SQLite would create the file.
        if self.is_sqlite and "uri" not in url.query and not Path(url.database or "").is_file():
            raise ConfigError(
                f"{self.label}: there is no such file. "
                "Write sqlite:///relative/path.db or sqlite:////absolute/path.db."
            )

    @contextmanager
    def connect(self, fix: str) -> Iterator[sa.Connection]:
        """A connection that never commits. `fix` is the advice if its use fails."""
        advice = "Check the URL, and that the database is running."
        try:
            # In its default style, SQLAlchemy takes "%(name)s" in a query for a parameter.
            style = {"paramstyle": "named"} if self.is_sqlite else {}
            with sa.create_engine(self._url, poolclass=sa.NullPool, **style).connect() as link:
                advice = fix
                if self.is_sqlite:
                    link.exec_driver_sql("PRAGMA query_only = ON")
                yield link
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
