"""What calamine leaves out of an .xlsx sheet, and a size check before it allocates one.

It reads an error such as #N/A and an uncomputed formula as empty, and ignores the number
format that gives a postcode its leading zeros.
"""

import re
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring, iterparse
from zipfile import BadZipFile, ZipFile, is_zipfile

from dlt_sinks.errors import ConfigError

MOST_CELLS = 5_000_000
LARGEST_UNPACKED = 500_000_000
DAMAGE = (BadZipFile, KeyError, ParseError, ValueError, zlib.error)
_ADDRESS = re.compile(r"([A-Z]+)(\d+)")
_ZEROS = re.compile(r"0{2,}(-0+)*")  # as in 00000 and 00000-0000


def check_size(path: Path) -> None:
    if is_zipfile(path):
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                raise ConfigError(
                    f"{path} unpacks to over {LARGEST_UNPACKED // 10**6} MB. Save the sheet as CSV."
                )


class Extras:
    """Has nothing for a workbook of another format."""

    def __init__(self, path: Path, sheet: str) -> None:
        self._label = f"{path}, sheet {sheet!r}"
        self._errors: dict[tuple[int, int], str] = {}
        self._padded: dict[tuple[int, int], str] = {}
        self._height = self._width = 0
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    self._scan(archive, sheet)

    def restore(self, rows: list[list[Any]]) -> None:
        for (row, column), error in self._errors.items():
            rows[row][column] = error
        for (row, column), form in self._padded.items():
            number = rows[row][column]
            if isinstance(number, float) and number.is_integer() and number >= 0:
                rows[row][column] = _pad(int(number), form)

    def _scan(self, archive: ZipFile, sheet: str) -> None:
        forms = _zero_forms(archive)
        row = column = -1
        with archive.open(_member(archive, sheet)) as xml:
            for event, node in iterparse(xml, ("start", "end")):
                tag = node.tag.rpartition("}")[2]
                if (event, tag) == ("start", "row"):
                    row, column = int(node.get("r", row + 2)) - 1, -1
                elif (event, tag) == ("end", "row"):
                    node.clear()
                elif (event, tag) == ("end", "c"):
                    column = _column(node.get("r", ""), column + 1)
                    if len(node):
                        self._see(node, row, column, forms.get(node.get("s", "")))

    def _see(self, cell: Element, row: int, column: int, form: str | None) -> None:
        self._height, self._width = max(self._height, row + 1), max(self._width, column + 1)
        if self._height * self._width > MOST_CELLS:
            raise ConfigError(
                f"{self._label} spans over {MOST_CELLS:,} cells at {cell.get('r')}. "
                "Delete stray cells far from the table, or save the sheet as CSV."
            )
        parts = {child.tag.rpartition("}")[2]: child.text for child in cell}
        value = parts.get("v")
        if "f" in parts and not value and cell.get("t") not in ("str", "inlineStr"):
            raise ConfigError(
                f"{self._label}: the formula in {cell.get('r')} has no saved result. "
                "Open the workbook in a spreadsheet program, and save it."
            )
        if value and cell.get("t") == "e":
            self._errors[row, column] = value
        elif value and form:
            self._padded[row, column] = form


def _pad(number: int, form: str) -> str:
    digits = str(number).zfill(form.count("0"))
    for place, mark in enumerate(reversed(form)):
        if mark == "-":
            digits = f"{digits[:-place]}-{digits[-place:]}"
    return digits


def _column(address: str, default: int) -> int:
    if not (parts := _ADDRESS.fullmatch(address)):
        return default
    letters = enumerate(reversed(parts[1]))
    return int(sum((ord(letter) - ord("@")) * 26**place for place, letter in letters)) - 1


def _member(archive: ZipFile, sheet: str) -> str:
    sheets = fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    attributes = {node.get("name"): node.attrib for node in sheets}[sheet]
    [link] = (value for name, value in attributes.items() if name.endswith("}id"))
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {node.get("Id"): node.attrib["Target"] for node in links}[link]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _zero_forms(archive: ZipFile) -> dict[str, str]:
    """The formats that pad with zeros, by the number of each style that has one."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = fromstring(archive.read("xl/styles.xml"))
    codes = {
        node.get("numFmtId"): re.sub(r'[\\"]', "", node.get("formatCode", ""))
        for node in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    used = (codes.get(node.get("numFmtId"), "") for node in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(style): code for style, code in enumerate(used) if _ZEROS.fullmatch(code)}
