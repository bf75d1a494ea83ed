"""Workbooks, through calamine."""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from dlt_sinks.errors import ConfigError
from dlt_sinks.sources import xlsx
from dlt_sinks.sources.cells import MOST_DIGITS, without_midnight
from dlt_sinks.sources.grid import Line, from_grid
from dlt_sinks.sources.model import Choices, Part, log, pick

LARGEST_FILE = 50_000_000  # calamine holds a whole sheet in memory


def read(path: Path, choices: Choices) -> Part:
    if path.stat().st_size > LARGEST_FILE:
        raise ConfigError(f"{path} is over {LARGEST_FILE // 10**6} MB. Save the sheet as CSV.")
    try:
        xlsx.check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name, rows = _sheet(book, path, choices.sheet)
    except (CalamineError, *xlsx.DAMAGE) as error:
        raise ConfigError(
            f"{path} is no workbook that can be read ({error}). "
            "Save it again as .xlsx, without a password, or give it its true extension."
        ) from error
    label = f"{path}, sheet {name!r}"
    return from_grid(label, "row", _lines(rows, label))


def _sheet(book: CalamineWorkbook, path: Path, wanted: str | None) -> tuple[str, list[list[Any]]]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [pick(wanted, (sheet.name for sheet in sheets), "--sheet", str(path), "sheet")]
    found = None
    for name in names:
        extras = xlsx.Extras(path, name)
        if not (rows := book.get_sheet_by_name(name).to_python(skip_empty_area=False)):
            continue
        if not found:
            found = name, rows, extras
        elif len(rows[0]) == 1 < len(found[1][0]):
            log.warning("%s: left out the sheet %r as notes. --sheet chooses it.", path, name)
        else:
            choices = ", ".join(map(repr, names))
            raise ConfigError(f"{path} has several sheets: {choices}. Choose one with --sheet.")
    if not found:
        raise ConfigError(f"{path}: the sheet is empty. Add column names, or see --sheet.")
    name, rows, extras = found
    extras.restore(rows)
    return name, rows


def _lines(rows: list[list[Any]], label: str) -> Iterator[Line]:
    for number, cells in enumerate(rows, 1):
        for column, cell in enumerate(cells, 1):
            if isinstance(cell, float) and _is_cut(cell):
                raise ConfigError(
                    f"{label}, row {number}, column {column}: {cell:.0f} has more than the "
                    f"{MOST_DIGITS} digits that a workbook keeps of a number. "
                    "Format the column as text, and enter its values again."
                )
        yield Line(number, list(map(_value, cells)))


def _is_cut(number: float) -> bool:
    """Whether it is a long id, not a round figure such as 6.022e23."""
    return abs(number) >= 10**MOST_DIGITS and len(f"{Decimal(repr(number)):f}".strip("-0.")) > 12


def _value(cell: Any) -> Any:
    """The value that the same cell has in CSV."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").strip() or None
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 10**MOST_DIGITS
        return int(cell) if whole else Decimal(repr(cell))
    if isinstance(cell, date):
        return without_midnight(cell)
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' if cell.days < 0 else ''}{hours}{str(rest)[1:]}"
    return cell
