"""Copies of a row's cells, as backups and as writes that are yet to be sent."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dlt_sinks import Change
from dlt_sinks.fields import MARKERS
from dlt_sinks.values import as_json
from dlt_sinks_sheets.formulas import moved
from dlt_sinks_sheets.grid import Grid, Line
from dlt_sinks_sheets.records import Payload
from dlt_sinks_sheets.values import (
    COMPUTED,
    ENTERED,
    WHOLE_CELL,
    Cell,
    Json,
    cell_data,
    formula,
    typed,
)

_DETAILS = ""
"""The name of a backup's entry for formulas, formats and notes. This is a stored format."""


class Copy(NamedTuple):
    """A row's cells in memory, by column id: a backup of them, or a write that is yet to be sent.

    `row` and `ids` say where the cells were, so that formulas can be adjusted for a new position.
    """

    cells: Mapping[str, Cell]
    row: int = 0
    ids: Sequence[str] = ()

    @classmethod
    def of(cls, grid: Grid, line: Line, ids: Iterable[str] | None = None) -> "Copy":
        wanted = grid.ids if ids is None else ids
        return cls({id_: grid.cell(line, id_) for id_ in wanted}, line.at, grid.ids)

    @property
    def values(self) -> Payload:
        return {id_: typed(cell) for id_, cell in self.cells.items()}

    @property
    def filled(self) -> list[str]:
        """The ids of the columns in which these saved or unsent cells have a value."""
        return [id_ for id_, value in self.values.items() if value is not None]

    def data(self, grid: Grid, row: int) -> dict[int, Json]:
        """Return, by column, the `CellData` that puts the cells into this row."""
        now = {was: grid.columns[id_] for was, id_ in enumerate(self.ids) if id_ in grid.columns}
        found = {}
        for id_ in self.cells.keys() & grid.columns.keys():
            cell = self.cells[id_]
            details = cell if isinstance(cell, dict) else {}
            data = {n: v for n, v in details.items() if n not in (ENTERED, COMPUTED)}
            if text := formula(cell):
                data[ENTERED] = {"formulaValue": moved(text, row - self.row, now)}
            found[grid.columns[id_]] = data | cell_data(typed(cell))
        return found

    def as_backup(self) -> Json:
        """Return the cells as a backup, from which `restored` can rebuild a deleted row.

        Plain values are stored by column id, so that the core can compare them with a payload. One
        more entry holds the formulas, formats and notes, and the row's position.
        """
        rich = {i: cell for i, cell in self.cells.items() if isinstance(cell, dict) and cell}
        values = {id_: value for id_, value in self.values.items() if id_ not in MARKERS}
        return values | {_DETAILS: [rich, self.row, list(self.ids)]}

    @classmethod
    def restored(cls, backup: Mapping[str, Cell], payload: Payload) -> "Copy":
        """Rebuild a deleted row from its backup. `payload` supplies the values the backup lacks."""
        rich, row, ids = backup[_DETAILS]
        cells = {id_: value for id_, value in backup.items() if id_ != _DETAILS} | rich
        for id_ in payload.keys() - backup.keys():
            kept = {n: v for n, v in rich.get(id_, {}).items() if n != "textFormatRuns"}
            cells[id_] = kept if formula(kept) else kept | {ENTERED: payload[id_]}
        return cls(cells, row, ids)


@dataclass(eq=False)
class Write:
    """What to do to one row. A write with no `change` repairs a row that another write damaged."""

    copy: Copy
    change: Change | None = None
    id: str | None = None
    """The row's record id."""
    has_formats: bool = False
    """Whether `copy` restores the row, with its formats and notes, or has only values."""
    damaged: tuple[str, ...] = ()
    """For a repair of cells: the `Grid.content` by which the damaged row is found."""

    @property
    def fields(self) -> str:
        """The parts of each cell that the write replaces, as a field mask."""
        return WHOLE_CELL if self.has_formats else ENTERED

    @property
    def label(self) -> str:
        """The text that names this write in a receipt. See `Pins.guard`."""
        return as_json([self.id, self.copy.values])
