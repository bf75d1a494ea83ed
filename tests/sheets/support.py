"""A Sheets sink wired to the emulator, and a person who works in its tab."""

from contextlib import contextmanager

import dlt

from dlt_sinks import sink
from tests.sheets.person import Person
from tests.support.services import UNPACED

OTHERWISE = {
    "sort_moves_metadata": False,
    "filter_blocks_rows": True,
    "no_match_fails": True,
    "tables_convert": True,
    "tables_fill": True,
    "most_metadata": 80,
}
"""The other answer to each question that Google's documents leave open, but for read lag."""
YELLOW = {"backgroundColor": {"red": 1, "green": 1}}


class Site(Person):
    """The tab "items" of a new spreadsheet, and a machine that syncs a table to it."""

    def __init__(self, machine, sheets, **spreadsheet):
        super().__init__(sheets, sheets.add_spreadsheet(**spreadsheet), "items")
        self.machine = machine
        self.options = sheets.options | UNPACED | {"spreadsheet": self.spreadsheet}

    def existing(self, *rows):
        """Make the tab as people would, by typing."""
        self.sheets.add_tab(self.spreadsheet, self.tab, rows)

    def sync(self, rows, disposition="replace", key="id", *, columns=None, **options):
        """Load these rows, after any pending load. Only this run's requests are in the log."""
        self.sheets.reset_log()
        destination = sink("sheets", **(self.options | options))
        return self.machine.run(destination, rows, disposition, key, "items", columns=columns)

    def pipeline(self, **options):
        return dlt.pipeline("sync", destination=sink("sheets", **(self.options | options)))

    def by_id(self, rendering="UNFORMATTED_VALUE"):
        return sorted(self.rows(rendering), key=lambda row: str(row.get("id")))

    @contextmanager
    def unchanged(self):
        before = self.values("FORMULA")
        yield
        assert self.values("FORMULA") == before

    def just_before(self, kind, action, moment="before"):
        """Act once, just before the next request that has a part of this kind."""

        def watch(request, now):
            if now == moment and has_part(kind)(request):
                self.sheets.on_request = None
                action()

        self.sheets.on_request = watch


def has_part(kind):
    return lambda request: f'"{kind}"'.encode() in request.content


def items(*ids, name="item"):
    return [{"id": n, "name": f"{name} {n}"} for n in ids]


def amounts(*ids, times=10):
    return [{"id": n, "amount": n * times} for n in ids]


def changed(report):
    names = ("created", "updated", "deleted", "restored")
    return {name: getattr(report, name) for name in names if getattr(report, name)}
