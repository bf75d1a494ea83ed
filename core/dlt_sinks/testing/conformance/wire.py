"""Faults on an emulator's HTTP requests, which also test how a plugin reads its SDK's errors."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from dlt_sinks.testing.emulator import Emulator
from dlt_sinks.testing.faults import Drop, FailAfterCommit, Fault, Refuse
from dlt_sinks.testing.messages import Request, Response

# The first may be spent on making the table, so it comes again.
_ON_WRITES = (
    Drop(),
    FailAfterCommit(504),
    Refuse(429, retry_after=0),
    Drop(commit=False),
    FailAfterCommit(500),
    Refuse(503),
    Drop(),
)


class _EveryOther(Fault):
    def __init__(self, played: list[str]) -> None:
        self._script = deque(step for fault in _ON_WRITES for step in (fault, None))
        self._played = played

    def play(self, service: Emulator, request: Request) -> Response | None:
        with service.lock:
            fault = self._script.popleft() if self._script else None
        if fault is None:
            return service.apply(request)
        self._played.append(f"{fault} on {request.method} {request.path}")
        return fault.play(service, request)


@contextmanager
def flaky(emulator: Emulator, played: list[str]) -> Iterator[None]:
    """Every other write goes wrong, each in another way, and so does the first read."""
    emulator.fail(_EveryOther(played), lambda request: request.is_write, times=None)
    emulator.fail(Refuse(503), lambda request: not request.is_write)
    try:
        yield
    finally:
        emulator.clear_faults()


@contextmanager
def down(emulator: Emulator) -> Iterator[None]:
    """Every write is refused. The log holds only what comes meanwhile."""
    emulator.reset_log()
    emulator.fail(Refuse(503), lambda request: request.is_write, times=None)
    try:
        yield
    finally:
        emulator.clear_faults()
