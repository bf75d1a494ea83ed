"""What a plugin promises, going by its description and its hooks."""

from typing import Literal

from dlt_sinks.plugin import Plugin

Guarantee = Literal["markers", "receipts", "idempotent", "at least once"]

MEANINGS: dict[Guarantee, str] = {
    "markers": "once, even if the ledger is lost",
    "receipts": "once; a lost ledger stops the run",
    "idempotent": "once, while the ledger lasts",
    "at least once": "at least once",
}


def guarantee(plugin: Plugin, *, blind: bool = False) -> Guarantee:
    """`blind` says that `history` or `last_receipt` has answered `None`."""
    description = plugin.description
    if not blind and description.by_column and plugin.has("last_receipt"):
        return "receipts"
    if not blind and not description.by_column and plugin.can_look:
        return "markers"
    return "idempotent" if description.idempotent else "at least once"
