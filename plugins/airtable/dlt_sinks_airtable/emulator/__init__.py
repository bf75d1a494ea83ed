"""A strict local Airtable for tests and demos.

It shares no code with the sink, so that it stays an independent check on it.
"""

from dlt_sinks_airtable.emulator.faults import EXPIRED_ITERATOR, QUOTA_SPENT, THROTTLED, has_offset
from dlt_sinks_airtable.emulator.service import AirtableEmulator

__all__ = ["EXPIRED_ITERATOR", "QUOTA_SPENT", "THROTTLED", "AirtableEmulator", "has_offset"]
