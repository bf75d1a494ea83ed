"""What an emulator receives and what it answers."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn
from urllib.parse import parse_qsl


@dataclass(eq=False)
class Request:
    """One request, as the log and fault predicates see it."""

    method: str
    path: str
    query: dict[str, list[str]] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # lower-case names
    content: bytes = field(default=b"", repr=False)
    at: float = field(default_factory=time.monotonic)
    is_write: bool = False
    status: int | None = None  # None until answered, and for good if dropped
    target: str = field(default="", repr=False)  # the path and query, as they were sent

    @cached_property
    def body(self) -> Any:
        """The content parsed as JSON, or None if it is empty or malformed."""
        try:
            return json.loads(self.content, parse_constant=_reject_constant)
        except ValueError:
            return None

    @cached_property
    def form(self) -> dict[str, str]:
        """The content parsed as a form, or nothing if it was not sent as one."""
        if not self.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
            return {}
        return dict(parse_qsl(self.content.decode(errors="replace"), keep_blank_values=True))


@dataclass(frozen=True)
class Response:
    """An answer. A str or bytes body is sent as it is, anything else as JSON."""

    status: int = 200
    body: Any = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def encode(self) -> bytes:
        if isinstance(self.body, bytes):
            return self.body
        if isinstance(self.body, str):
            return self.body.encode()
        return json.dumps(self.body, separators=(",", ":")).encode()


def _reject_constant(name: str) -> NoReturn:
    # Python's parser accepts NaN and Infinity. Real services do not.
    raise ValueError(f"{name} is not JSON")
