"""Markers in a message's metadata, and the ids that the ledger keeps. Both are stored formats."""

import json
from collections.abc import Sequence
from os.path import commonprefix
from typing import NamedTuple

from dlt_sinks import Change, Record
from dlt_sinks_slack.api import Json

_EVENT = "row_synced"
_BYTES = 3_500  # Slack publishes no limit. If it refuses this much, the core halves the batch.


class MessageId(NamedTuple):
    """Spells a remote id: `<channel>/<ts>[/<parent's ts>[/<tag>]]`."""

    channel: str
    """An id: an edit takes no name."""
    ts: str
    parent: str = ""
    """On a reply, which can be read only through its thread."""
    thread: str = ""
    """On a parent, the tag that every edit must write again."""

    def __str__(self) -> str:
        return "/".join(self).rstrip("/")

    @classmethod
    def read(cls, text: str) -> "MessageId":
        return cls(*text.split("/"))

    @classmethod
    def of(cls, channel: str, message: Json) -> "MessageId":
        if (parent := message.get("thread_ts") or message["ts"]) != message["ts"]:
            return cls(channel, message["ts"], parent=parent)
        return cls(channel, message["ts"], thread=thread_of(message))


def for_row(change: Change, thread: str | None) -> Json:
    payload = {"rows": [f"{change.sync_key} {change.sync_hash}"]}
    return {"event_type": _EVENT, "event_payload": payload | ({"thread": thread} if thread else {})}


def for_digest(changes: Sequence[Change]) -> Json:
    """Only a digest has a `prefix`: the start that all its rows' keys share."""
    prefix = commonprefix([change.sync_key for change in changes])  # noqa: RUF071
    rows = [f"{change.sync_key.removeprefix(prefix)} {change.sync_hash}" for change in changes]
    return {"event_type": _EVENT, "event_payload": {"prefix": prefix, "rows": rows}}


def fit(changes: Sequence[Change]) -> bool:
    return len(json.dumps(for_digest(changes))) <= _BYTES


def thread_of(message: Json) -> str:
    return str(_payload(message).get("thread", ""))


def records(channel: str, message: Json) -> list[Record]:
    payload = _payload(message)
    # A digest's rows have no id, so that none of them can edit or delete what they share.
    remote_id = None if "prefix" in payload else str(MessageId.of(channel, message))
    untouched = not (message.get("reply_count") or message.get("reactions"))
    rows = (str(row).partition(" ") for row in payload.get("rows", ()))
    return [
        Record(remote_id, payload.get("prefix", "") + key, stamp, untouched)
        for key, _, stamp in rows
    ]


def _payload(message: Json) -> Json:
    metadata = message.get("metadata") or {}
    return (metadata.get("event_payload") or {}) if metadata.get("event_type") == _EVENT else {}
