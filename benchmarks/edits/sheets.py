"""Google Sheets as a place. People also rearrange its tabs between any two requests."""

import re
from itertools import count
from urllib.parse import unquote

from benchmarks.edits.targets import PLACES, Tables, _held
from dlt_sinks.testing import Refuse
from dlt_sinks.values import fingerprint
from dlt_sinks_sheets.build import create_metadata
from dlt_sinks_sheets.emulator import SheetsEmulator
from tests.sheets.person import MARKERS, Crowd, Person

_SERIAL = "serial"


class Site:
    """A spreadsheet. Rows have no ids, so each is given metadata with a number when first seen."""

    def __init__(self, sheets):
        self.sheets, self.spreadsheet = sheets, sheets.add_spreadsheet()
        self._serials = count(1)

    def tabs(self):
        return [title for title in self.sheets.tabs(self.spreadsheet) if title != "Sheet1"]

    def person(self, tab):
        return Person(self.sheets, self.spreadsheet, tab)

    def add_table(self, tab, **names):
        self.sheets.add_tab(self.spreadsheet, tab, [["name", *names]])
        size = {"rowCount": 10, "columnCount": 8}
        properties = {"sheetId": self.person(tab).id, "gridProperties": size}
        self.person(tab).do("updateSheetProperties", properties=properties, fields="gridProperties")

    def add(self, tab, **cells):
        self.person(tab).add_row(**cells)

    def add_field(self, tab, name):
        self.person(tab).add_column(name)

    def rename_table(self, old, new):
        self.person(old).rename(new)

    def serials(self, tab):
        """Return the number of each row that has one, by the row's index."""
        rows = self.person(tab).sheet("data.rowMetadata")["data"][0]["rowMetadata"]
        held = (
            (at, one) for at, row in enumerate(rows) for one in row.get("developerMetadata", ())
        )
        return {at: int(one["metadataValue"]) for at, one in held if one["metadataKey"] == _SERIAL}

    def records(self, tab):
        person, serials = self.person(tab), self.serials(tab)
        rows = person.records(markers=True)
        for at in sorted(rows.keys() - serials.keys()):
            serials[at] = next(self._serials)
            place = {"dimensionRange": person.span("ROWS", at)}
            self.sheets.edit(self.spreadsheet, create_metadata(_SERIAL, place, str(serials[at])))
        return {serials[at]: rows[at] for at in sorted(rows, key=serials.get)}

    def find(self, serial):
        """Return a person in the tab of the row with this number, and the row's index."""
        rows = ((tab, at, one) for tab in self.tabs() for at, one in self.serials(tab).items())
        return next((self.person(tab), at) for tab, at, one in rows if one == serial)


class Sheets(Tables):
    sink, site_class, emulator = "sheets", Site, SheetsEmulator
    traits = ("records", "markers", "tables", "people", "renames", "named targets")
    refusal = Refuse(400, message="Invalid requests[30].updateCells: The value is not valid.")

    def __init__(self, service):
        super().__init__(service)
        self.options = {"spreadsheet": self.site.spreadsheet}
        earlier = service.on_request
        crowd = Crowd(service, self.site.spreadsheet, seed=0, chance=0.15)
        service.on_request = lambda *event: [one(*event) for one in (earlier, crowd) if one]

    def records(self):
        tabs = (tab for tab in self._tables() if tab != "teams")
        rows = (pair for tab in tabs for pair in self.site.records(tab).items())
        return [_held(n, row, " ".join(row[m] for m in MARKERS if m in row)) for n, row in rows]

    def remote_id(self, record):
        if not record.markers:  # under `update_only`, the key's cell gives the id
            return f"key-{fingerprint([record.cells['id']])[:20]}"
        key, _, text = record.markers.rpartition(" ")
        kept = re.search(";id=([^;]*)", text)
        return unquote(kept[1]) if kept else key or text.partition(";key=")[2]

    def pin(self):
        self._pinned = self._pinned or {"tab": self.table}

    def name_target(self, name):
        self._pinned, self.given_name = {"tab": name}, name

    def add_namesake(self, name):
        self.site.add_table(name, id="text")

    def type(self, record, name, text):
        person, at = self.site.find(record.identity)
        person.type_into(at, **{name: text})

    def copy(self, record, **cells):
        person, at = self.site.find(record.identity)
        person.type_into(person.copy_row(at), **cells)

    def delete(self, record):
        person, at = self.site.find(record.identity)
        person.delete("ROWS", at)

    def _tables(self):
        return self.site.tabs()

    def _writes_a_record(self, request):
        has_cells = b"updateCells" in request.content or b"deleteDimension" in request.content
        return has_cells and b"dlt.col" not in request.content


PLACES["sheets"] = Sheets
