"""Faults that need no emulator, because they happen around the plugin's `send`."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from typing import Any, NoReturn

from dlt_sinks.errors import Retry, Uncertain
from dlt_sinks.model import Change
from dlt_sinks.plugin import Plugin


class Accident(Enum):
    THROTTLE = "a throttle"
    LOST_REQUEST = "a lost request"
    LOST_RESPONSE = "a lost response"
    KILL_BEFORE = "a kill before the send"
    KILL_MIDWAY = "a kill at the first confirm or receipt"
    KILL_AFTER = "a kill after the send"


Script = Iterable[Accident | None]
"""What happens to each send in turn. `None`, or the script's end, lets it be."""


class Unlucky(Plugin):
    """A plugin whose sends go as a script says."""

    def __init__(self, source: object, script: Script = ()) -> None:
        super().__init__(source)
        self.script = deque(script)
        self.played: list[str] = []
        self.sent = 0
        """How many changes the core has handed over."""
        self.blind = False
        """The plugin has said that it cannot read its history or its receipts."""

    def call(self, hook: str, **offered: Any) -> Any:
        if hook == "send" and len(offered["batch"]):
            return self._send(**offered)
        answer = super().call(hook, **offered)
        if hook in ("history", "last_receipt") and self.has(hook):
            self.blind = answer is None
        return answer

    def _send(self, batch: Any, **offered: Any) -> None:
        self.sent += len(batch)
        accident = self.script.popleft() if self.script else None
        if accident is None:
            super().call("send", batch=batch, **offered)
            return
        changes = ", ".join(f"{change.op} {change.key.get('id', '')}".strip() for change in batch)
        self.played.append(f"{accident.value} ({changes})")
        match accident:
            case Accident.THROTTLE:
                raise Retry(0, accident.value)
            case Accident.LOST_REQUEST:
                raise Uncertain(accident.value)
            case Accident.KILL_BEFORE:
                _die()
        midway = _die if accident is Accident.KILL_MIDWAY else lambda: None
        super().call("send", batch=_Unheard(batch, midway), **offered)
        if accident is Accident.LOST_RESPONSE:
            raise Uncertain(accident.value)
        _die()


class _Unheard:
    """A batch whose confirmations never reach the core."""

    def __init__(self, batch: Any, midway: Callable[[], object]) -> None:
        self._batch = batch
        self._midway = midway

    def confirm(self, change: Change, remote_id: str | None = None) -> None:
        self._midway()

    def started(self, change: Change, remote_id: str) -> None:
        self._midway()

    def receipt(self) -> str:
        receipt: str = self._batch.receipt()
        self._midway()
        return receipt

    def __iter__(self) -> Iterator[Change]:
        yield from self._batch

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: int) -> Any:
        return self._batch[index]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)


def _die() -> NoReturn:
    os.kill(os.getpid(), signal.SIGKILL)
    raise SystemExit("still alive after SIGKILL")
