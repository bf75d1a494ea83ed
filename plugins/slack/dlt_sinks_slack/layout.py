"""What a message looks like: one row, or a table of many. Pure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dlt_sinks import Change
from dlt_sinks_slack import markers
from dlt_sinks_slack.api import Json
from dlt_sinks_slack.spans import Span, as_block, as_plain, fit, literal, share, size
from dlt_sinks_slack.target import Payload, Target

# A table's limit. For all blocks together Slack publishes none, and has refused 11,341.
_CHARACTERS = 10_000
_ROWS = 99  # and the heading
_COLUMNS = 20
_HEADING = 100
_NOTIFICATION = 300

Cell = list[Span]


@dataclass
class Digest:
    """One table message."""

    lines: list[list[Cell]]
    room: int
    changes: list[Change] = field(default_factory=list)

    def takes(self, change: Change, line: Sequence[Cell]) -> bool:
        return (
            len(self.changes) < _ROWS
            and sum(map(size, line)) <= self.room
            and markers.fit([*self.changes, change])
        )

    def add(self, change: Change, line: list[Cell]) -> None:
        self.changes.append(change)
        self.lines.append(line)
        self.room -= sum(map(size, line))

    def body(self, target: Target) -> Json:
        count = len(self.changes)
        title = [*_heading(target.table.name), Span(f": {count} row{'s' * (count > 1)}")]
        table = {"type": "table", "rows": [list(map(as_block, line)) for line in self.lines]}
        return _body(title, [as_block(title), table])


def message(target: Target, payload: Payload) -> Json:
    spans = payload.rendered or _labelled(payload, target.fields) or [Span("(empty row)")]
    spans = fit(spans, _CHARACTERS)
    return _body(spans, [as_block(spans)])


def digests(target: Target, changes: Iterable[Change]) -> Iterator[Digest]:
    """Pack these changes, in order, into as few messages as Slack allows."""
    names, rest = target.fields, []
    if len(names) > _COLUMNS:
        names, rest = names[: _COLUMNS - 1], names[_COLUMNS - 1 :]
    heading = list(
        map(_heading, [target.table.name] if target.template else names + ["…"] * bool(rest))
    )
    room = _CHARACTERS - sum(map(size, heading))
    digest = None
    for change in changes:
        line = _line(change.payload, names, rest, room)
        if digest and not digest.takes(change, line):
            yield digest
            digest = None
        digest = digest or Digest([heading], room)
        digest.add(change, line)
    if digest:
        yield digest


def _line(payload: Payload, names: Sequence[str], rest: Sequence[str], room: int) -> list[Cell]:
    if payload.rendered:
        cells = [[replace(span, box="section") for span in payload.rendered]]
    else:
        # Slack takes no empty cell.
        cells = [[literal(payload.values.get(name, " "))] for name in names]
        cells += [_labelled(payload, rest) or [Span(" ")]] if rest else []
    most = share(list(map(size, cells)), room)
    return [fit(cell, most) for cell in cells]


def _heading(name: str) -> Cell:
    return fit([Span(name or " ", styles=("bold",))], _HEADING)


def _labelled(payload: Payload, fields: Iterable[str]) -> list[Span]:
    spans = []
    for name in fields:
        if text := payload.values.get(name):
            spans += [Span("\n"), Span(f"{name}: ", styles=("bold",)), literal(text)]
    return spans[1:]


def _body(notification: Sequence[Span], blocks: list[Json]) -> Json:
    text = as_plain(notification)
    if len(text) > _NOTIFICATION:
        text = text[: _NOTIFICATION - 1] + "…"
    return {
        # Escaped last, so that no cut falls in an entity. It stays far below Slack's 4,000.
        "text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"),
        "blocks": blocks,
        "parse": "none",  # an edit without it would turn a bare @here into a mention
    }
