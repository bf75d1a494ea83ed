"""Tables as spreadsheets save them: CSV, TSV and workbooks, with their titles and margins."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any, Literal, NamedTuple
from zipfile import ZipFile, is_zipfile

from dlt_sinks.convert import as_moment, shown
from dlt_sinks.errors import ConfigError
from dlt_sinks.model import Row
from dlt_sinks.sources.columns import MOST_DIGITS, SPREADSHEET, as_clock, log, read
from dlt_sinks.sources.table import LONGEST_LINE, Choices, File, Part, column_names, pick
from dlt_sinks.values import as_text

MOST_TITLE_ROWS = 20
LARGEST_FILE = 50_000_000  # calamine holds a whole sheet in memory
LARGEST_UNPACKED = 500_000_000
MOST_CELLS = 5_000_000

_SEPARATORS = "\t;,|"  # on a tie, the one less likely to be inside a value
_DECLARATION = re.compile(r'"?sep=([^"\n])"?[\s,;]*', re.IGNORECASE)
_SAMPLE_LINES = 100
_ZEROS = re.compile(r"0{2,}(-0+)*")  # the number formats 00000 and 00000-0000
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    cells: list[Any]  # `None` where empty

    @property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell is not None]


# CSV and TSV


@contextmanager
def long_cells() -> Iterator[None]:
    """Raise `csv`'s limit on a cell, which holds for the whole process, and then put it back."""
    before = csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def read_delimited(file: File, choices: Choices) -> Part:
    """Read CSV or TSV. Use the rows inside `long_cells`."""
    text = file.lines(choices.encoding)
    sample = list(islice(text, _SAMPLE_LINES))
    if sample and (declared := _DECLARATION.fullmatch(sample[0])):
        separator, sample[0] = declared[1], "\n"
    else:
        separator = _separator(sample) or ("," if file.suffix == ".csv" else "\t")
    return _from_grid(file.label, "line", _split(chain(sample, text), separator, file.label))


def _separator(sample: list[str]) -> str | None:
    """Return the separator that splits most rows, most evenly. `csv.Sniffer` trips on titles."""
    scores = {}
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
            widths = [len(row) for row in rows if "".join(row).strip()]
            split = Counter(width for width in widths if width > 1)
            if split and (widths[0] > 1 or 2 * split.total() >= len(widths)):
                scores[separator] = (split.total() / len(widths), max(split.values()))
    return max(scores, key=scores.__getitem__, default=None)


def _split(text: Iterator[str], separator: str, label: str) -> Iterator[Line]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield Line(start, [cell.strip() or None for cell in cells])
            start = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(
            f"{label}, line {start}: a quoted value does not end where its cell does ({error}). "
            "Put the whole value in quotes, and double each quote inside it."
        ) from error


# Workbooks. calamine reads the values, and openpyxl what calamine leaves out of an .xlsx.


def read_workbook(file: File, choices: Choices) -> Part:
    """Read the sheet that `choices` names, or else the only one with a table."""
    with file.open() as raw:
        content = raw.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise ConfigError(f"{file.label} is over {LARGEST_FILE // 10**6} MB. Save it as CSV.")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of parts that hold no values
            name, rows = _sheet(content, file.label, choices.sheet)
    except (ConfigError, ImportError):
        raise
    except Exception as error:  # on a damaged file, both libraries raise what they like
        raise ConfigError(
            f"{file.label} is no workbook that can be read ({error}). "
            "Save it again as .xlsx, without a password, or give it its true extension."
        ) from error
    label = f"{file.label}, sheet {name!r}"
    return _from_grid(label, "row", _lines(rows, label))


def _sheet(content: bytes, label: str, wanted: str | None) -> tuple[str, list[list[Any]]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    members = ZipFile(io.BytesIO(content)).infolist() if is_zipfile(io.BytesIO(content)) else []
    if sum(member.file_size for member in members) > LARGEST_UNPACKED:
        raise ConfigError(
            f"{label} unpacks to over {LARGEST_UNPACKED // 10**6} MB. Save it as CSV."
        )
    is_xlsx = any(member.filename == "xl/workbook.xml" for member in members)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [pick(wanted, (sheet.name for sheet in sheets), "--sheet", label, "sheet")]
    found = None
    for name in names:
        texts = _texts(content, name, f"{label}, sheet {name!r}") if is_xlsx else {}
        if not (rows := book.get_sheet_by_name(name).to_python(skip_empty_area=False)):
            continue
        for (row, column), text in texts.items():
            rows[row - 1][column - 1] = text
        if not found:
            found = name, rows
        elif len(rows[0]) == 1 < len(found[1][0]):
            log.warning("%s: left out the sheet %r as notes. --sheet chooses it.", label, name)
        else:
            choices = ", ".join(map(repr, names))
            raise ConfigError(f"{label} has several sheets: {choices}. Choose one with --sheet.")
    if not found:
        raise ConfigError(f"{label}: the sheet is empty. Add column names, or see --sheet.")
    return found


def _texts(content: bytes, sheet: str, label: str) -> dict[tuple[int, int], str]:
    """Return by row and column the errors such as #N/A, and numbers shown with leading zeros.

    It also checks the sheet's size before calamine allocates it, and that formulas have results.
    """
    texts, blanks, width = {}, set(), 0
    for cell in _cells(content, sheet, results=True):
        if cell.value is None:
            blanks |= {cell.coordinate} if cell.data_type == "n" else set()
            continue
        if cell.row * (width := max(width, cell.column)) > MOST_CELLS:
            raise ConfigError(
                f"{label} spans over {MOST_CELLS:,} cells at {cell.coordinate}. "
                "Delete stray cells far from the table, or save the sheet as CSV."
            )
        if cell.data_type == "e":
            texts[cell.row, cell.column] = cell.value
        is_whole = cell.data_type == "n" and cell.value >= 0 and not cell.value % 1
        if is_whole and _ZEROS.fullmatch(form := re.sub(r'[\\"]', "", cell.number_format)):
            texts[cell.row, cell.column] = _padded(int(cell.value), form)
    for cell in _cells(content, sheet, results=False) if blanks else ():
        if cell.data_type == "f" and cell.coordinate in blanks:
            raise ConfigError(
                f"{label}: the formula in {cell.coordinate} has no saved result. "
                "Open the workbook in a spreadsheet program, and save it."
            )
    return texts


def _cells(content: bytes, sheet: str, *, results: bool) -> Iterator[Any]:
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=results)
    with closing(book):
        rows: Any = book[sheet]
        rows.reset_dimensions()  # some programs state a wrong size
        yield from (cell for row in rows.iter_rows() for cell in row if cell is not EMPTY_CELL)


def _padded(number: int, form: str) -> str:
    digits = str(number).zfill(form.count("0"))
    for place, mark in enumerate(reversed(form)):
        if mark == "-":
            digits = f"{digits[:-place]}-{digits[-place:]}"
    return digits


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
    """Return whether a number is a long id, and not a round figure such as 6.022e23."""
    return abs(number) >= 10**MOST_DIGITS and len(f"{Decimal(repr(number)):f}".strip("-0.")) > 12


def _value(cell: Any) -> Any:
    """Return the value that the same cell has in CSV."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").strip() or None
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 10**MOST_DIGITS
        return int(cell) if whole else Decimal(repr(cell))
    if isinstance(cell, date):
        return as_moment(cell, SPREADSHEET)
    return as_clock(cell) if isinstance(cell, timedelta) else cell


# Finding the table in rows of cells


def _from_grid(label: str, unit: Literal["line", "row"], grid: Iterator[Line]) -> Part:
    """Return the rows below the header. `label` and `unit` say where a line is, in messages."""
    where = f"{label}, {unit}"
    lines = (line for line in grid if line.filled)
    top = list(islice(lines, MOST_TITLE_ROWS + 1))
    if not top:
        raise ConfigError(f"{label} is empty. Even a table with no rows needs its column names.")
    start = _header_index(top, where)
    header = top[start]
    names = _names(header, f"{where} {header.number}")
    for title in top[:start]:
        log.warning("%s %d: left out as a title: %s", where, title.number, shown(title.filled[0]))
    rows = _rows(header, names, chain(top[start + 1 :], lines), where)
    return Part(label, unit, list(names.values()), rows, is_spreadsheet=True)


def _header_index(top: list[Line], where: str) -> int:
    """Find the header: the first row with several cells. Those above it are titles or comments."""

    def is_comment(line: Line) -> bool:
        return as_text(line.filled[0]).startswith("#") and len(line.cells) != len(top[-1].cells)

    wide = (n for n, line in enumerate(top) if len(line.filled) > 1 and not is_comment(line))
    start = next(wide, None)
    if start is None:
        if len(top) > 1 and top[1].number > top[0].number + 1:
            raise ConfigError(
                f"{where} {top[0].number}: {shown(top[0].filled[0])} may be a title or the only "
                "column's name. Delete the title, or else the empty row below it."
            )
        return 0
    if start:
        above, header = top[start - 1], top[start]
        apart = header.number > above.number + 1 or as_text(above.filled[0]).startswith("#")
        # With fewer columns, or no empty cells beside it, it could as well be the header.
        beside = start == 1 and len(above.cells) == len(header.cells) and len(header.filled) > 2
        if not (apart or beside):
            raise ConfigError(
                f"{where} {header.number} has {len(header.filled)} values, but the rows above "
                f"have one, starting with {shown(top[0].filled[0])}. If that is a title, put an "
                "empty row above the column names. If it is the header, name every column, and "
                "put quotes around values that hold a separator."
            )
    return start


def _names(header: Line, place: str) -> dict[int, str]:
    """Return each named column's name, by its position."""
    cells = {n: cell for n, cell in enumerate(header.cells) if cell is not None}
    for n, cell in enumerate(cells.values()):
        kind = read(cell, True).kind
        # Years and dates do name columns, but hardly the first one.
        is_period = kind == "date" or _YEAR.fullmatch(as_text(cell))
        if kind not in ("text", "bool", "time") and not (n and is_period):
            raise ConfigError(
                f"{place}: {shown(cell)} looks like a value, not a column's name. "
                "Start the table with a row of names, each with a letter in it."
            )
    names = (" ".join(as_text(cell).split()) for cell in cells.values())
    return dict(zip(cells, column_names(names, place), strict=True))


def _rows(
    header: Line, names: dict[int, str], lines: Iterator[Line], where: str
) -> Iterator[tuple[int, Row]]:
    least, most = max(names) + 1, len(header.cells)
    unnamed = [n for n in range(most) if n not in names]
    line = header
    for line in lines:
        number, cells = line
        # Even a surplus cell that is empty may have been pushed there by a stray separator.
        if not least <= len(cells) <= most:
            raise ConfigError(
                f"{where} {number}: the row that starts with {shown(line.filled[0])} has "
                f"{len(cells)} cells, but the header (at {header.number}) has {most}. Give each "
                "row a cell for each column, and put quotes around values that hold a separator."
            )
        for n in unnamed:
            if n < len(cells) and cells[n] is not None:
                raise ConfigError(
                    f"{where} {number}: {shown(cells[n])} is in column {n + 1}, which has no name "
                    f"in the header (at {header.number}). Name or delete the column; "
                    "the names must be in one row."
                )
        if cells == header.cells and len(names) > 1:
            raise ConfigError(f"{where} {number} repeats the header. Delete it.")
        yield number, {name: cells[n] for n, name in names.items()}
    if line is not header and _TOTAL.fullmatch(as_text(line.filled[0])):
        log.warning("%s %d looks like a total, and is read as a row.", where, line.number)
