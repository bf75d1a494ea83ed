"""Build local emulators of HTTP services, and make them misbehave on demand."""

from dlt_sinks.testing.emulator import Emulator
from dlt_sinks.testing.faults import (
    CommitLate,
    Drop,
    FailAfterCommit,
    Fault,
    Refuse,
    Reply,
    Stall,
)
from dlt_sinks.testing.messages import Request, Response
from dlt_sinks.testing.shapes import JsonValue, ShapeError, utf16_length
from dlt_sinks.testing.store import LaggingStore

__all__ = [
    "CommitLate",
    "Drop",
    "Emulator",
    "FailAfterCommit",
    "Fault",
    "JsonValue",
    "LaggingStore",
    "Refuse",
    "Reply",
    "Request",
    "Response",
    "ShapeError",
    "Stall",
    "utf16_length",
]
