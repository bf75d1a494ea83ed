"""The rows of delivered load packages, which a repair reads.

dlt leaves a finished package's files as they are. If they hold more than the sinks were sent, the
rows that were sent move to a file of ours in the package, and dlt's files are emptied.
"""

import gzip
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import dlt

from dlt_sinks._dlt import compat
from dlt_sinks._dlt.backlog import FACTS, PackageFacts, package_files
from dlt_sinks._dlt.rows import SourceSchema, read_table
from dlt_sinks._ledger.formats import dump_row, load_row
from dlt_sinks.model import Row

_FOLDER = "sent_rows"
_TO_KEEP = "keep_sent_rows"
"""A folder in the working directory, with a file for each table that `forget` has to search."""


@dataclass(frozen=True)
class DeliveredTable:
    """One table of one finished package."""

    load_id: str
    source: SourceSchema
    files: dict[str, list[str]]
    """dlt's files, by table."""
    folder: Path

    @property
    def is_rewritten(self) -> bool:
        return self._own_file.exists()

    @property
    def lacks_sent_rows(self) -> bool:
        """Whether rows that a sink was sent were dropped, because there were too many to copy."""
        return self._own_file.with_suffix(".partial").exists()

    @property
    def size(self) -> int:
        """The bytes of dlt's files."""
        return sum(Path(path).stat().st_size for path in self.files[self.source.name])

    def rows(self) -> Iterator[Row]:
        if not self.is_rewritten:
            yield from read_table(self.source, self.files)
            return
        with gzip.open(self._own_file, "rt", encoding="ascii") as lines:
            yield from map(load_row, lines)

    def rewrite(self, rows: Iterable[Row]) -> None:
        """Keep these rows in place of all that the package has of the table."""
        draft = self._own_file.with_suffix(".draft")
        draft.parent.mkdir(exist_ok=True)
        with gzip.open(draft, "wt", compresslevel=1, encoding="ascii") as file:
            file.writelines(f"{dump_row(row)}\n" for row in rows)
        draft.replace(self._own_file)
        self.empty_dlts_files()

    def note_lack_of_sent_rows(self) -> None:
        self._own_file.parent.mkdir(exist_ok=True)
        self._own_file.with_suffix(".partial").touch()

    def empty_dlts_files(self) -> None:
        """Leave only the files' names, from which dlt and we list a package's tables."""
        for name in _with_nested(self.source):
            for path in map(Path, self.files.get(name, ())):
                if path.stat().st_size:
                    path.unlink()  # and not truncate, since it may be a hard link
                    path.touch()

    @property
    def _own_file(self) -> Path:
        return self.folder / _FOLDER / f"{quote(self.source.name, safe='')}.jsonl.gz"


def delivered_tables(pipeline: dlt.Pipeline, name: str | None = None) -> Iterator[DeliveredTable]:
    """Yield the tables of the finished packages, or those of one `name`, the newest first."""
    packages = compat.loaded_packages(pipeline)
    for load_id in _newest_first(pipeline):
        files = package_files(packages, load_id)
        if not (names := [one for one in files if name in (None, one) and one[:4] != "_dlt"]):
            continue
        schema, folder = packages.load_schema(load_id), packages.storage.make_full_path(load_id)
        for one in names:
            if (hints := schema.tables.get(one)) and not hints.get("parent"):
                yield DeliveredTable(load_id, SourceSchema(schema, one, hints), files, Path(folder))


def keep_request(pipeline: dlt.Pipeline, table: str) -> Path:
    """Return the file that makes a table's next loads keep their sent rows, however many."""
    return Path(pipeline.working_dir, _TO_KEEP, quote(table, safe=""))


def past_rows(pipeline: dlt.Pipeline, table: str) -> Iterator[Row]:
    """Yield a table's rows from the packages that have been kept, the newest first."""
    for one in delivered_tables(pipeline, table):
        yield from one.rows()


def last_load_of(pipeline: dlt.Pipeline, table: str) -> tuple[str, PackageFacts] | None:
    """Return the id and facts of the last finished load that read a table, even to find no rows."""
    packages = compat.loaded_packages(pipeline)
    for load_id in _newest_first(pipeline):
        facts = PackageFacts(**dict(packages.get_load_package_state(load_id)).get(FACTS, {}))  # type: ignore[arg-type]
        if table in facts.tables or table in package_files(packages, load_id):
            return load_id, facts
    return None


def _newest_first(pipeline: dlt.Pipeline) -> Sequence[str]:
    return sorted(pipeline.list_completed_load_packages(), key=float, reverse=True)


def _with_nested(source: SourceSchema) -> Iterator[str]:
    yield source.name
    for nested in source.nested.values():
        yield from _with_nested(nested)
