"""Local emulators of services, with faults on demand, and the conformance suite for sinks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dlt_sinks.testing.emulator import (
    CommitLate,
    Drop,
    Emulator,
    FailAfterCommit,
    Fault,
    LaggingStore,
    Proxy,
    Refuse,
    Reply,
    Stall,
)
from dlt_sinks.testing.server import JsonValue, Request, Response, ShapeError
from dlt_sinks.testing.services import Deleted, Log, RecordStore, Service, live_options

if TYPE_CHECKING:
    from dlt_sinks.testing.conformance import Conformance

__all__ = [
    "CommitLate",
    "Conformance",
    "Deleted",
    "Drop",
    "Emulator",
    "FailAfterCommit",
    "Fault",
    "JsonValue",
    "LaggingStore",
    "Log",
    "Proxy",
    "RecordStore",
    "Refuse",
    "Reply",
    "Request",
    "Response",
    "Service",
    "ShapeError",
    "Stall",
    "live_options",
]


def __getattr__(name: str) -> Any:
    # The suite needs pytest and dlt. An emulator needs neither.
    if name == "Conformance":
        return import_module("dlt_sinks.testing.conformance").Conformance
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
