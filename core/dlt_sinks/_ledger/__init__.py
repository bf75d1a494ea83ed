"""What was delivered, what was about to be, and what was refused."""

from dlt_sinks._ledger.budget import Budget
from dlt_sinks._ledger.copying import copy_ledger, copy_stream
from dlt_sinks._ledger.database import ledger_exists, open_database
from dlt_sinks._ledger.quarantine import Quarantine, QuarantinedRow, held_id
from dlt_sinks._ledger.receipts import BatchIntent, ReceiptLog, new_receipt
from dlt_sinks._ledger.records import TableLedger
from dlt_sinks._ledger.stream import Stream, streams_in

__all__ = [
    "BatchIntent",
    "Budget",
    "Quarantine",
    "QuarantinedRow",
    "ReceiptLog",
    "Stream",
    "TableLedger",
    "copy_ledger",
    "copy_stream",
    "held_id",
    "ledger_exists",
    "new_receipt",
    "open_database",
    "streams_in",
]
