"""When each table last had a full look, in which all of its records were looked up."""

import json
from typing import NamedTuple

from dlt_sinks import clock
from dlt_sinks._ledger.stream import Stream


class FullLook(NamedTuple):
    """When a table's records were last all looked up, and where. It is a stored format."""

    address: str | None
    at: float
    requests: int | None
    """How many requests the full look took. It is `None` if there were no records to look up."""

    def is_recent(self, address: str | None, hours: float) -> bool:
        """Return whether this full look was at `address`, and less than `hours` ago."""
        return address == self.address and 0 <= clock.now() - self.at < hours * 3600


def last_look(stream: Stream, table: str) -> FullLook | None:
    text = stream.document(f"looked/{table}")
    return FullLook(*json.loads(text)) if text else None


def save_look(stream: Stream, table: str, look: FullLook) -> None:
    stream.save_documents({f"looked/{table}": json.dumps(look)})


def forget_look(stream: Stream, table: str) -> None:
    """Forget the table's last full look, so that its next run looks up every record."""
    if last_look(stream, table):
        stream.save_documents({f"looked/{table}": ""})


def is_outdated(stream: Stream, table: str) -> bool:
    """Return whether the ledger is known to lack some runs, as after restoring a backup."""
    return bool(stream.document(f"outdated/{table}"))


def set_outdated(stream: Stream, table: str, outdated: bool) -> None:
    if is_outdated(stream, table) != outdated:
        stream.save_documents({f"outdated/{table}": "yes" if outdated else ""})
