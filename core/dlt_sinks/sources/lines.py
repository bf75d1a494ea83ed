"""A text file's lines."""

from collections.abc import Iterator
from pathlib import Path

from dlt_sinks.errors import ConfigError

LONGEST_LINE = 10_000_000
_FIX = "Save it as UTF-8, or pass --encoding (Excel on Windows writes cp1252 or utf-16)."


def lines(path: Path, encoding: str) -> Iterator[str]:
    """Every line end becomes "\\n", inside a cell too, as a workbook has it."""
    number = 0
    try:
        with path.open(encoding=encoding) as file:
            while line := file.readline(LONGEST_LINE + 1):
                number += 1
                if len(line) > LONGEST_LINE:
                    raise ConfigError(
                        f"{path}, line {number}: it has over {LONGEST_LINE:,} characters. "
                        "Write each row on a line of its own."
                    )
                if number == 1 and "\0" in line:
                    raise ConfigError(f"{path}, line 1: it is not {encoding} text. {_FIX}")
                yield line.removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        number += 1 + error.object[: error.start].count(b"\n")
        bad = error.object[error.start : error.end].hex(" ")
        raise ConfigError(f"{path}, line {number}: byte {bad} is not {encoding}. {_FIX}") from error
    except UnicodeError as error:
        raise ConfigError(f"{path}: it is not {encoding} text ({error}). {_FIX}") from error
    except LookupError as error:
        raise ConfigError(
            f"--encoding {encoding!r} is unknown. Use a name such as utf-8, cp1252 or utf-16."
        ) from error
