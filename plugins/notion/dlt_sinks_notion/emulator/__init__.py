"""A strict local Notion for tests and demos.

It shares no code with the sink, so that it stays an independent check on it.
"""

from dlt_sinks_notion.emulator.faults import FIREWALL, RAY_ID, SAVED_503
from dlt_sinks_notion.emulator.service import NotionEmulator

__all__ = ["FIREWALL", "RAY_ID", "SAVED_503", "NotionEmulator"]
