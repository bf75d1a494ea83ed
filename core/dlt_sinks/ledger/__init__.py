"""What was delivered, what was about to be, and what was refused."""

from dlt_sinks.ledger.database import Database, open_database
from dlt_sinks.ledger.place import Place
from dlt_sinks.ledger.quarantine import Held, Quarantine
from dlt_sinks.ledger.shipments import Lane, Shipment
from dlt_sinks.ledger.stream import Stream

__all__ = ["Database", "Held", "Lane", "Place", "Quarantine", "Shipment", "Stream", "open_database"]
