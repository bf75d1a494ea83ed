"""What was delivered, what was about to be, and what was refused."""

from dlt_sinks.ledger.budget import Budget
from dlt_sinks.ledger.copying import copy_ledger
from dlt_sinks.ledger.opening import ledger_exists, open_database
from dlt_sinks.ledger.place import Place
from dlt_sinks.ledger.quarantine import Held, Quarantine
from dlt_sinks.ledger.shipments import Lane, Shipment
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
    "ledger_exists",
    "open_database",
]
