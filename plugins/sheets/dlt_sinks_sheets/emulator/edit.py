"""One request's changes to a copy of a spreadsheet, with the checks that all writes share."""

from dataclasses import dataclass

from dlt_sinks_sheets.emulator import ranges, render
from dlt_sinks_sheets.emulator.formulas import Area
from dlt_sinks_sheets.emulator.model import ROWS, VALUE, ApiError, Book, Json, Settings, Sheet

_MOST_COLUMNS = 18_278


@dataclass
class Edit:
    book: Book
    settings: Settings
    account: str | None
    """Who sent the request, or `None` for the spreadsheet's owner."""

    def put(self, sheet: Sheet, row: int, column: int, cells: list[Json]) -> None:
        area = Area(range(row, row + 1), range(column, column + len(cells)))
        if row >= len(sheet.rows) or area.columns.stop > sheet.width:
            raise ranges.beyond(sheet)
        self.check_unprotected(sheet, area)
        for table, held in sheet.areas("tables") if self.settings.tables_convert else ():
            for one in table.get("columnProperties", ()) if row in held.rows else ():
                at = held.columns.start + one.get("columnIndex", 0) - column
                value = cells[at].get(VALUE, {}) if 0 <= at < len(cells) else {}
                if one.get("columnType") == "TEXT" and "numberValue" in value:
                    cells[at] = cells[at] | {VALUE: {"stringValue": str(value["numberValue"])}}
        sheet.put(row, column, cells)

    def check_unprotected(self, sheet: Sheet, area: Area) -> None:
        for one, held in sheet.areas("protectedRanges"):
            if held.meets(area) and not render.may_edit(one, self.account):
                free = [sheet.area(other) for other in one.get("unprotectedRanges", ())]
                corners = [(area.rows[n], area.columns[n]) for n in (0, -1)]
                if not any(all(r in f.rows and c in f.columns for r, c in corners) for f in free):
                    raise ApiError(
                        "You are trying to edit a protected cell or object. Please contact the "
                        "spreadsheet owner to remove protection if you need to edit."
                    )

    def grow(self, sheet: Sheet, dimension: str, size: int) -> None:
        """Add empty rows or columns at the end, if the tab has fewer than `size`."""
        if (count := size - sheet.size(dimension)) > 0:
            self.check_room(sheet, dimension, count)
            if dimension == ROWS:
                sheet.rows += [()] * count
            else:
                sheet.width = size

    def check_room(self, sheet: Sheet, dimension: str, count: int) -> None:
        if dimension != ROWS and sheet.width + count > _MOST_COLUMNS:
            raise ApiError(
                "This action would increase the number of columns in the sheet above the limit of "
                f"{_MOST_COLUMNS} columns."
            )
        more = count * (sheet.width if dimension == ROWS else len(sheet.rows))
        if sum(len(s.rows) * s.width for s in self.book.sheets) + more > self.settings.most_cells:
            raise ApiError(
                "This action would increase the number of cells in the workbook above the limit of "
                f"{self.settings.most_cells} cells."
            )
