"""What was delivered, what was about to be, and what was refused."""

from dlt_sinks.ledger.budget import Budget
from dlt_sinks.ledger.copying import copy_ledger
from dlt_sinks.ledger.opening import ledger_exists, open_database
from dlt_sinks.ledger.place import Place
from dlt_sinks.ledger.quarantine import Held, Quarantine, held_id
from dlt_sinks.ledger.shipments import Lane, Shipment, new_receipt
from dlt_sinks.ledger.stream import Stream

__all__ = [
    "Budget",
    "Held",
    "Lane",
    "Place",
    "Quarantine",
    "Shipment",
    "Stream",
    "copy_ledger",
    "held_id",
    "ledger_exists",
    "new_receipt",
    "open_database",
]
