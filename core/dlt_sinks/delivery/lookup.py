"""The two ways to ask a target what it holds: by marker, or by reading what is new."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dlt_sinks.delivery.service import Service
from dlt_sinks.model import History, Record, T

LOOKUP_SIZE = 100
"""The most keys that `find` and `match` are asked about at once."""


@dataclass(frozen=True)
class Lookup:
    service: Service
    target: Any
    since: str | None = None
    history: History | None = None
    """What had come `since` when the run began, if the plugin has no `find`."""

    @property
    def can_scan(self) -> bool:
        return self.history is not None or self.service.plugin.has("scan")

    @property
    def is_partial(self) -> bool:
        """Whether a record may exist and be in no answer."""
        return self.history is not None and not self.history.complete

    def find(self, prefixes: Sequence[str]) -> list[Record]:
        if self.history is None:
            return self.service.find(self.target, prefixes)
        return _under(self.service.history(self.target, self.since), *prefixes)

    def scan(self, prefix: str, consume: Callable[[Iterable[Record]], T]) -> T:
        if self.history is None:
            return self.service.scan(self.target, prefix, consume)
        return consume(_under(self.history, prefix))

    def fetch(self, remote_id: str) -> Record | None:
        return self.service.fetch(self.target, remote_id)


def open_lookup(service: Service, target: Any, since: str | None) -> Lookup | None:
    """`None` if the target cannot be asked."""
    if service.plugin.has("find"):
        return Lookup(service, target)
    history = service.history(target, since)
    return None if history is None else Lookup(service, target, since, history)


def _under(history: History | None, *prefixes: str) -> list[Record]:
    return [r for r in history.records if r.sync_key.startswith(prefixes)] if history else []
