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

__all__ = [
    "CommitLate",
    "Drop",
    "Emulator",
    "FailAfterCommit",
    "Fault",
    "Refuse",
    "Reply",
    "Request",
    "Response",
    "Stall",
]
