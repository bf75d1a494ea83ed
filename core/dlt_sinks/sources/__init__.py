"""Turn a file, a glob or a database URL into a dlt resource."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from dlt_sinks.errors import ConfigError
from dlt_sinks.sources.model import Choices

if TYPE_CHECKING:
    from dlt.sources import DltResource

__all__ = ["open_source"]


def open_source(
    source: str,
    *,
    table: str | None = None,
    query: str | None = None,
    cursor: str | None = None,
    key: Sequence[str] = (),
    text: Sequence[str] = (),
    sheet: str | None = None,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8",
    repeat_last: bool | None = None,
) -> "DltResource":
    """Read and check `source`, or raise a `ConfigError` that says what to change.

    `text` names columns to keep as written. `day_first` and `decimal` settle columns whose own
    values do not. The resource holds a copy of the rows, unless it has a `cursor`.

    With `repeat_last`, which is the default if there is a key, each run yields the rows at the
    cursor's highest value again. Turn it off to append several versions of a key.
    """
    from dlt_sinks.sources import database, files, resources  # dlt and SQLAlchemy are slow to load

    if decimal not in (None, ".", ","):
        raise ConfigError(f"--decimal is {decimal!r}. Pass a point or a comma.")
    if table is not None and (not table.strip() or table.startswith("_dlt")):
        raise ConfigError(f"--table {table!r} is no name that dlt allows. Choose another.")
    choices = Choices(
        key=[key] if isinstance(key, str) else key,
        text=[text] if isinstance(text, str) else text,
        sheet=sheet,
        day_first=day_first,
        decimal=decimal,
        encoding=encoding,
        has_cursor=cursor is not None,
    )
    if "://" in source:
        return database.open_database(source, table, query, cursor, choices, repeat_last)
    paths = files.find(source)
    for option, value in (("--query", query), ("--cursor", cursor)):
        if value is not None:
            raise ConfigError(f"{source}: {option} is for a database URL. Leave it out.")
    return resources.whole(table or files.name_of(source), files.read(source, paths, choices))
