"""Where a table goes: the plugin's target, and the ledger's place for it."""

from typing import Any

from dlt_sinks.delivery.service import Service
from dlt_sinks.errors import Fatal
from dlt_sinks.ledger import Stream
from dlt_sinks.sync.model import Load, TableLoad
from dlt_sinks.sync.shape import shape
from dlt_sinks.values import digest


class Site:
    """Only reads, until `provision`."""

    def __init__(self, load: Load, source: TableLoad, service: Service, stream: Stream) -> None:
        self.load = load
        self.source = source
        self.service = service
        self.settings = load.settings.for_table(source.name)
        self.options = self.settings.shared
        self.table, self.rules = shape(source, self.settings, stream.name)
        last = stream.latest_places().get(source.name)
        self._last_address = last.address if last else None
        self.target = self._prepare()
        if last and not last.address and not self._address() and last.written_at != 0:
            # An earlier run may have asked for the place, and ended before it showed.
            service.pacer.sleep_until(self.quiet_at(last.written_at))
            self.target = self._prepare()
        self.place = stream.place(source.name, self._address(), load.started_at)

    def quiet_at(self, written_at: float | None) -> float:
        """When the target will show our last write. After a crash, count from this run."""
        started = self.load.started_at
        written = started if written_at is None else min(written_at, started)
        return written + self.options.settle_seconds

    def provision(self) -> None:
        settle = self.options.settle_seconds
        self.target = self.service.provision(self.target, self._prepare, settle)
        if self.place.address is None:
            if (address := self._address()) is None:
                raise Fatal("the plugin's `provision` must return the target that it made.")
            self.place.built_at(address)

    def _prepare(self) -> Any:
        return self.service.prepare(self.table, self._last_address)

    def _address(self) -> str | None:
        if not self.service.plugin.has("address"):
            return digest({**self.settings.public(), "base_url": self.options.base_url})
        address: str | None = self.service.plugin.call("address", target=self.target)
        return address
