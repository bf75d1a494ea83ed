"""Fill the stage: first with rows, then with what the diff makes of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from dlt_sinks.changes.diff import diff
from dlt_sinks.changes.doubt import with_doubt
from dlt_sinks.changes.markers import UNKNOWN
from dlt_sinks.changes.model import Double, Entry, Intent, Rules
from dlt_sinks.changes.rows import Mapper
from dlt_sinks.delivery.workers import chunks
from dlt_sinks.ledger import Place, Quarantine
from dlt_sinks.model import Row
from dlt_sinks.sync.by_row.stage import Stage
from dlt_sinks.sync.table import Outline

_CHUNK = 500


def stage_rows(stage: Stage, rows: Iterable[Row], mapper: Mapper, quarantine: Quarantine) -> None:
    """The load's rows, and ahead of them the quarantined ones that the load does not replace."""
    held = 0 if mapper.rules.mirror else len(quarantine)
    any_keyless = held and any(row.key.startswith(UNKNOWN) for row in quarantine)
    for chunk in chunks(enumerate(rows), _CHUNK):
        read = [(*mapper.read(row, position), row) for position, row in chunk]
        stage.add_rows([(key, entry, row, None) for key, entry, row in read if entry])
        if held:
            stage.cover(key for key, _, _ in read)
        if any_keyless:
            stage.cover(mapper.unknown_key(row) for _, _, row in read)
    if held:
        for retries in chunks(_retries(stage, mapper, quarantine, first=-held), _CHUNK):
            stage.add_rows(retries)


def _retries(
    stage: Stage, mapper: Mapper, quarantine: Quarantine, first: int
) -> Iterator[tuple[str, Entry, Row, str]]:
    for position, held in enumerate(quarantine, first):
        if held.row is not None and not stage.covers(held.key):
            key, entry = mapper.read(held.row, position, held.key)
            if entry and not stage.covers(key):
                yield key, entry, held.row, held.id


def stage_steps(
    stage: Stage,
    entries: Iterable[tuple[str, list[Entry]]],
    place: Place,
    rules: Rules,
    unsettled: Mapping[str, Mapping[int, Intent]],
    doubles: Mapping[str, Sequence[Double]],
) -> Outline:
    outline = Outline()
    for chunk in chunks(entries, _CHUNK):
        known = place.records([key for key, _ in chunk])
        steps, refused = [], []
        for key, rows in chunk:
            records = with_doubt(known[key], unsettled[key]) if key in unsettled else known[key]
            decision = diff(key, rows, records, rules, doubles.get(key, ()))
            steps += decision.steps
            refused += [(key, entry) for entry in decision.refused]
            outline.add(decision)
        stage.add_steps(steps)
        stage.add_refusals(refused)
    return outline
