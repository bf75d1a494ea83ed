"""Find a source's files, name it, and choose their reader."""

import glob
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from dlt_sinks.errors import ConfigError
from dlt_sinks.sources.model import Choices, Part, log
from dlt_sinks.sources.table import TypedTable

_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_PACKAGES = {"excel": "python-calamine", "parquet": "pyarrow"}
_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]")


def find(source: str) -> list[Path]:
    pattern = os.path.expanduser(source)  # noqa: PTH111 - Path raises for an unknown user
    if os.path.isfile(pattern):  # noqa: PTH113 - and for a name that is too long
        return [Path(pattern)]
    if os.path.isdir(pattern):  # noqa: PTH112
        example = Path(source, "*.csv")
        raise ConfigError(f"{source} is a folder. Name its files, as in '{example}'.")
    matches = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
    # Excel keeps a "~$" lock file beside each open workbook.
    if paths := [path for path in matches if path.is_file() and not path.name.startswith("~$")]:
        return paths
    safe = re.sub(r"(?i)(?<=:).*(?=@)|(?<=password=).*|(?<=pwd=).*", "***", source)  # a bad URL
    raise ConfigError(
        f"No file matches {safe!r} from {Path.cwd()}. "
        "Give a file, a glob, or a database URL such as sqlite:///shop.db."
    )


def name_of(source: str) -> str:
    """A file's stem; for a glob, the last piece of its path that is more than wildcards."""
    path = Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111
    if path.is_file():
        name = path.stem
    else:
        pieces = (_WILDCARD.sub("", piece) for piece in (path.stem, *path.parent.parts[:0:-1]))
        name = next(filter(None, (piece.strip("_-.= ") for piece in pieces)), "files")
    return unicodedata.normalize("NFC", name)  # macOS spells accents its own way


def read(source: str, paths: Sequence[Path], choices: Choices) -> TypedTable:
    readers = {_reader_name(path): path for path in paths}
    if len(readers) > 1:
        examples = " and ".join(map(str, readers.values()))
        raise ConfigError(f"{source} matches different formats: {examples}. Narrow it to one.")
    [name] = readers
    if choices.sheet is not None and name != "excel":
        raise ConfigError(f"{source}: --sheet is for a workbook. Leave it out.")
    try:
        return TypedTable(source, _parts(paths, _reader(name, source), choices), choices)
    except OSError as error:
        problem = error.strerror or error
        raise ConfigError(f"{error.filename or source} cannot be read: {problem}.") from error


def _reader_name(path: Path) -> str:
    if name := _READERS.get(path.suffix.lower()):
        return name
    raise ConfigError(
        f"{path}: the extension {path.suffix!r} names no format that can be read. "
        f"Use one of {', '.join(_READERS)}; for a database, a URL such as sqlite:///shop.db."
    )


def _reader(name: str, source: str) -> Callable[[Path, Choices], Part]:
    try:
        reader: Callable[[Path, Choices], Part] = import_module(f"{__package__}.{name}").read
    except ImportError as error:
        raise ConfigError(
            f"{source}: its reader comes with the extra dlt-sinks[files]. "
            f"Run: pip install {_PACKAGES[name]}"
        ) from error
    return reader


def _parts(
    paths: Sequence[Path], reader: Callable[[Path, Choices], Part], choices: Choices
) -> Iterator[Part]:
    expected: set[str] | None = None
    for path in paths:
        part = reader(path, choices)
        expected = expected or set(part.names)
        if odd := sorted(expected ^ set(part.names)):
            log.warning(
                "%s and %s differ in the columns %s, which are empty where a file lacks them.",
                *(paths[0], path, ", ".join(map(repr, odd))),
            )
        yield part
