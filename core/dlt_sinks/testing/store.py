"""Read lag."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class _Write(Generic[T]):
    id: str
    item: T | None
    at: float
    lag: float


class LaggingStore(Generic[T]):
    """Immutable items by id: as they truly are, and as a reader who lags behind sees them.

    `lag` gives the delay in seconds. When it falls, writes that are already waiting show sooner.
    """

    def __init__(self, lag: Callable[[], float]) -> None:
        self._lag = lag
        self._current: dict[str, T] = {}
        self._visible: dict[str, T] = {}
        self._waiting: deque[_Write[T]] = deque()

    @property
    def current(self) -> Mapping[str, T]:
        return self._current

    def visible(self) -> Mapping[str, T]:
        now, lag = time.monotonic(), self._lag()
        while self._waiting and now >= self._waiting[0].at + min(self._waiting[0].lag, lag):
            write = self._waiting.popleft()
            _assign(self._visible, write.id, write.item)
        return self._visible

    def put(self, id: str, item: T | None, *, lagging: bool) -> None:
        """Add or replace an item, or remove it with None."""
        _assign(self._current, id, item)
        if lagging and (lag := self._lag()):
            self._waiting.append(_Write(id, item, time.monotonic(), lag))
        else:
            # An older write must not land on top of this one.
            self._waiting = deque(write for write in self._waiting if write.id != id)
            _assign(self._visible, id, item)


def _assign(items: dict[str, T], id: str, item: T | None) -> None:
    if item is None:
        items.pop(id, None)
    else:
        items[id] = item
