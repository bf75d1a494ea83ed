"""Present a tab's rows as records. Sheets has no row ids, so ids are derived from the cells.

A row that the sync made has its `sync_key` as its id. A row that a person made has a digest of its
key cells. When a write would change a row's id, as when the sync adopts a person's row, the old id
is stored in the `_sync_hash` cell and stays in use. Rows that would share an id, such as a row and
its copy, form a *group*, and are told apart by a digest of their content.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from urllib.parse import quote, unquote

from dlt_sinks import Change, Fatal, Record, Row, Table
from dlt_sinks.fields import (
    KEY_IN_HASH,
    MARKERS,
    SYNC_HASH,
    SYNC_KEY,
    hash_cell,
    key_fields,
    loosely,
    read_markers,
)
from dlt_sinks.values import as_text, fingerprint, key_digest
from dlt_sinks_sheets.grid import Grid, Line
from dlt_sinks_sheets.tab import Tab
from dlt_sinks_sheets.values import Cell, Plain, date_type, displayed, to_cell, to_value, typed

Payload = dict[str, Plain]
"""Plain values by column id. A column that is made anew has a new id, so its rows are resent."""

_ID = ";id="
_COPY = "~"


@dataclass(kw_only=True)
class Target:
    """A table, the tab that it goes to, and the column of the tab for each of its fields."""

    table: Table
    name: str
    """What the options call the tab. People may have renamed it since."""
    zone: tzinfo
    tab: Tab | None
    """`None` until the tab exists."""
    is_new: bool
    """Whether this run adds the tab, so that no formula can refer to it yet."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """By `Column.field`, the id of the tab's column that the field goes to."""
    missing: Sequence[str] = ()
    """The headers that are yet to be added."""
    is_ready: bool = False
    """Whether the tab had all its headers and tags when the run began."""
    backed_up: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By record id, the `Grid.content` of each row that was backed up in order to be deleted."""
    is_checked: bool = False
    """Whether this run has checked that the previous run's last delete removed the right rows."""
    _records: "Records | None" = None

    def mapping_basis(self) -> object:
        """Return all that `payload` depends on, apart from the row and the table."""
        return self.ids, self.zone

    def payload(self, row: Row) -> Payload:
        sent = (c for c in self.table.columns if c.field in row and c.field in self.ids)
        return {self.ids[c.field]: to_cell(row[c.field], c, self.zone) for c in sent}

    @cached_property
    def key_ids(self) -> list[str]:
        return key_fields(self.table, self.ids)

    def key_id(self, values: Sequence[Plain]) -> str:
        """Return the id of a row that a person made, from its key cells, or "" if any is empty."""
        texts = [as_text(value).strip() for value in values]
        texts = list(map(loosely, texts)) if self.table.match else texts
        return f"key-{fingerprint(texts)[:20]}" if texts and all(texts) else ""

    def id_to_adopt(self, change: Change) -> str:
        """Return the id that a person's row has if its key is that of the change."""
        return self.key_id([change.payload.get(id_) for id_ in self.key_ids])

    def records(self, grid: Grid) -> "Records":
        if not (self._records and self._records.grid is grid):
            self._records = Records(self, grid)
        return self._records


def marker_cells(change: Change, id_: str) -> Payload:
    """Return the values of the two marker cells, for the row with this record id."""
    kept = "" if id_ == change.sync_key else _ID + quote(id_, safe="")
    return {
        SYNC_KEY: change.sync_key,
        SYNC_HASH: hash_cell(change.sync_key, change.sync_hash + kept),
    }


class Records:
    """The records in one snapshot of a tab."""

    def __init__(self, target: Target, grid: Grid) -> None:
        self.target, self.grid = target, grid
        self.groups: defaultdict[str, list[Line]] = defaultdict(list)
        """The rows by the id that their cells give. A row and its copies share a group."""
        for line in grid.lines:
            self.groups[self.group_of(line)].append(line)

    # These three apply one of the sink's own writes to the snapshot.

    def rewrite(self, line: Line, cells: Sequence[Cell]) -> None:
        self._ungroup(line)
        line[:] = cells
        self.groups[self.group_of(line)].append(line)

    def insert(self, at: int, lines: Sequence[Line]) -> None:
        self.grid.renumber([*self.grid.lines[:at], *lines, *self.grid.lines[at:]])
        self.grid.is_detailed = False  # the new rows lack the formats that they inherited
        for line in lines:
            self.groups[self.group_of(line)].append(line)

    def remove(self, lines: Collection[Line]) -> None:
        for line in lines:
            self._ungroup(line)
        gone = {line.at for line in lines}
        self.grid.renumber([line for line in self.grid.lines if line.at not in gone])

    def _ungroup(self, line: Line) -> None:
        group = self.groups[self.group_of(line)]
        group[:] = [other for other in group if other is not line]

    def markers(self, line: Line) -> tuple[str, str, str]:
        """Return a row's `sync_key`, its `sync_hash`, and any earlier id stored in `_sync_hash`."""
        if self.target.table.update_only or line is self.grid.header:
            return "", "", ""
        key, text = read_markers(self.grid.marker(line), self.grid.marker(line, SYNC_HASH))
        sync_hash, _, kept = text.partition(_ID)
        return key, sync_hash, unquote(kept)

    def group_of(self, line: Line) -> str:
        key, _, kept = self.markers(line) if line else ("", "", "")
        if key or not line or line.at <= self.grid.header.at:
            return kept or key
        cells = (self.grid.cell(line, id_) for id_ in self.target.key_ids)
        return self.target.key_id(list(map(displayed, cells)))

    def named(self, group: str) -> dict[str, Line]:
        """Return the rows that would share the id `group`, each under a unique id.

        The row most likely to be the original comes first and keeps `group`. Copies get a suffix.
        """
        lines = self.groups.get(group, []) if group else []
        ranked = sorted(lines, key=self._rank) if len(lines) > 1 else lines
        return dict(zip([group], ranked, strict=False)) | self._as_copies(group, ranked[1:])

    def find(self, id_: str | None) -> Line | None:
        if found := self.named(id_ or ""):
            return next(iter(found.values()))
        group = (id_ or "").rpartition(_COPY)[0]
        # The original may have gone since, and then the copy is first.
        return self._as_copies(group, [*self.named(group).values()][::-1]).get(id_ or "")

    def _as_copies(self, group: str, lines: Sequence[Line]) -> dict[str, Line]:
        seen, found = Counter[str](), {}
        for line in lines:
            seen[content := fingerprint(self.grid.content(line))[:12]] += 1
            found[f"{group}{_COPY}{content}-{seen[content]}"] = line
        return found

    def _rank(self, line: Line) -> tuple[object, ...]:
        """Return a sort key that puts first the row whose key and values are as they were sent."""
        key, sync_hash, _ = self.markers(line)
        cells = {id_: typed(self.grid.cell(line, id_)) for id_ in self.target.ids.values()}
        is_edited, content = not sync_hash.startswith(fingerprint(cells)), self.grid.content(line)
        return not key, self._shown_key(line) not in key, is_edited, -len(content), content

    def _shown_key(self, line: Line) -> str:
        """Return the `/k-<digest>/` that the row's `sync_key` should hold, given its key cells."""
        table = self.target.table
        key = {
            c.name: self._value(line, c.field, c.type) for c in table.columns if c.name in table.key
        }
        return f"/k-{key_digest(key, table.key)}/" if len(key) == len(table.key) > 0 else ""

    def _value(self, line: Line, name: str, kind: str | None) -> object:
        cell = self.grid.cell(line, self.target.ids.get(name, ""))
        return to_value(displayed(cell), kind, self.target.zone)

    def record(self, id_: str, line: Line, values: bool) -> Record:
        columns = self.target.table.columns
        row = {c.field: self._value(line, c.field, c.type) for c in columns} if values else None
        return Record(id_, *self.markers(line)[:2], row=row)

    def __iter__(self) -> Iterator[tuple[str, Line]]:
        for group in list(self.groups):
            yield from self.named(group).items()

    def whole_record(self, id_: str, line: Line) -> Record:
        """Return a record with all its cells but the markers, under their headers."""
        grid, row = self.grid, {}
        for column, (name, column_id) in enumerate(zip(grid.names, grid.ids, strict=True)):
            if name and column_id not in MARKERS:
                cell = line.cell(column)
                value = to_value(displayed(cell), date_type(cell), self.target.zone)
                row[f"{name} {column + 1}" if name in row else name] = value
        return Record(id_, *self.markers(line)[:2], row=row)

    def check_markers(self) -> None:
        """Raise `Fatal` if marker cells have ended up in the wrong rows, as after a partial sort.

        Writing by those markers would overwrite the wrong rows.
        """
        grid, table = self.grid, self.target.table
        by = f";by={','.join(quote(name, safe='') for name in table.key)};"
        strays = {}
        for line in grid.lines:
            key, text = grid.marker(line), grid.marker(line, SYNC_HASH)
            spare = text.partition(KEY_IN_HASH)[2]
            is_torn = spare != key if key else len(self.groups.get(self.group_of(line), ())) > 1
            if spare.startswith(table.marker_prefix) and is_torn:
                raise Fatal(
                    f"the marker in {grid.place(line.at, grid.columns[SYNC_HASH])} belongs to "
                    "another row, so an earlier run may have overwritten this row during a sort. "
                    "Correct the row from File > Version history, clear that cell, and run again."
                )
            is_ours = key.startswith(table.marker_prefix) and by in text
            if is_ours and (shown := self._shown_key(line)) not in key:
                strays[key] = line, shown
        keys = {shown for _, shown in strays.values()}
        for key, (line, _) in strays.items():
            if f"/{key.split('/')[2]}/" in keys:
                raise Fatal(
                    f"the marker in {grid.place(line.at, grid.columns[SYNC_KEY])} is for another "
                    "row's key, as after a sort that left out the hidden columns. Undo that sort, "
                    f"or delete the columns {SYNC_KEY} and {SYNC_HASH} so that rows are matched by "
                    "key. Then run again."
                )
