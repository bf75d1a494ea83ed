"""CSV and TSV, through Python's own `csv`, which streams and knows each row's line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from dlt_sinks.errors import ConfigError
from dlt_sinks.sources.grid import Line, from_grid
from dlt_sinks.sources.lines import LONGEST_LINE, lines
from dlt_sinks.sources.model import Choices, Part

_SEPARATORS = "\t;,|"  # on a tie, the one less likely to be inside a value
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[\s,;]*', re.IGNORECASE)
_SAMPLE_LINES = 100


def read(path: Path, choices: Choices) -> Part:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    text = lines(path, choices.encoding)
    sample = list(islice(text, _SAMPLE_LINES))
    if sample and (declared := _DECLARATION.fullmatch(sample[0])):
        separator, sample[0] = declared[1], "\n"
    else:
        separator = _separator(sample) or ("," if path.suffix.lower() == ".csv" else "\t")
    return from_grid(str(path), "line", _rows(chain(sample, text), separator, path))


def _separator(sample: list[str]) -> str | None:
    """The one that splits the most rows, and most evenly. `csv.Sniffer` trips on titles."""
    scores = {}
    for separator in _SEPARATORS:
        try:
            rows = list(csv.reader(sample, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            continue
        widths = [len(row) for row in rows if "".join(row).strip()]
        split = Counter(width for width in widths if width > 1)
        if split and (widths[0] > 1 or 2 * split.total() >= len(widths)):
            scores[separator] = (split.total() / len(widths), max(split.values()))
    return max(scores, key=scores.__getitem__, default=None)


def _rows(text: Iterator[str], separator: str, path: Path) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield Line(start, [cell.strip() or None for cell in cells])
            start = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"{path}, line {start}: a quoted value does not end where its cell does ({error}). "
            "Put the whole value in quotes, and double each quote inside it."
        ) from error
