"""Where legs wait for each other between their guards and their first write."""

import threading
from collections.abc import Iterable


class Halted(BaseException):
    """Unwinds a leg that must not write. No `except Exception` can hold it."""


class Gate:
    def __init__(self, legs: Iterable[str]) -> None:
        self._awaited = set(legs)
        self._changed = threading.Condition()
        self.is_shut = False

    def wait(self, leg: str) -> None:
        """Return once every leg has passed its guards or is down."""
        with self._changed:
            self.leave(leg)
            self._changed.wait_for(lambda: self.is_shut or not self._awaited)
            if self.is_shut:
                raise Halted

    def leave(self, leg: str, shut: bool = False) -> None:
        """The leg need not be waited for. One that has passed can no longer shut the gate."""
        with self._changed:
            self.is_shut |= shut and leg in self._awaited
            self._awaited.discard(leg)
            self._changed.notify_all()
