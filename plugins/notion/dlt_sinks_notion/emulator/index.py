"""Read lag: queries see a page as it was last indexed."""

import time
from collections import deque

from dlt_sinks_notion.emulator.model import Database, Version
from dlt_sinks_notion.emulator.settings import Settings


class Index:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._waiting: deque[tuple[float, float, Version]] = deque()

    def add(self, version: Version, *, lagging: bool) -> None:
        if lagging:
            self._waiting.append((time.monotonic(), self._settings.read_lag, version))
            self.catch_up()
        else:
            version.page.indexed = version

    def catch_up(self) -> None:
        now = time.monotonic()
        while self._waiting:
            written, lag, version = self._waiting[0]
            if now < written + min(lag, self._settings.read_lag):
                return
            self._waiting.popleft()
            # A person's later edit may have overtaken this one.
            indexed = version.page.indexed
            if indexed is None or indexed.serial < version.serial:
                version.page.indexed = version

    def rows(self, database: Database) -> list[Version]:
        """The rows that a query can find."""
        self.catch_up()
        if database.in_trash:
            return []
        return [
            row.indexed
            for row in database.rows
            if row.indexed and not row.indexed.trashed and not row.unshared
        ]
