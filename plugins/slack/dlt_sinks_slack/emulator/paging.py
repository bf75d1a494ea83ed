"""Cursors. Each names the item that comes next, so paging survives posts and deletions."""

import base64
from collections.abc import Callable, Sequence
from typing import TypeVar

from dlt_sinks_slack.emulator.arguments import Arguments
from dlt_sinks_slack.emulator.errors import ApiError
from dlt_sinks_slack.emulator.settings import Settings

DEFAULT_LIMIT = 100
MAX_LIMIT = 999

T = TypeVar("T")


def page(
    items: Sequence[T], rank: Callable[[T], int], args: Arguments, settings: Settings
) -> tuple[Sequence[T], str]:
    """The items that `args` asks for, by rising rank, and the next cursor or ""."""
    size = min(args.count("limit") or DEFAULT_LIMIT, MAX_LIMIT, settings.max_batch)
    if cursor := args.text("cursor", ""):
        start = _decode(cursor)
        items = [item for item in items if rank(item) >= start]
    items = sorted(items, key=rank)
    return items[:size], _encode(rank(items[size])) if len(items) > size else ""


def _encode(rank: int) -> str:
    return base64.b64encode(f"next:{rank}".encode()).decode()


def _decode(cursor: str) -> int:
    try:
        return int(base64.b64decode(cursor, validate=True).removeprefix(b"next:"))
    except ValueError:
        raise ApiError("invalid_cursor") from None
