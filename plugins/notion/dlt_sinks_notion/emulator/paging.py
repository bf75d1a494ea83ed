"""Paginate listings. A listing is computed once, and its cursors point into that result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from dlt_sinks_notion.emulator import ids
from dlt_sinks_notion.emulator.errors import invalid
from dlt_sinks_notion.emulator.fields import Field
from dlt_sinks_notion.emulator.model import Json
from dlt_sinks_notion.emulator.settings import Settings

MAX_PAGE_SIZE = 100
MAX_CURSORS = 1000  # older ones expire, so that a long run does not keep every result

T = TypeVar("T")


@dataclass(frozen=True)
class Batch(Generic[T]):
    items: Sequence[T]
    next_cursor: str | None
    hit_cap: bool

    def reply(self, kind: str, results: list[Json]) -> Json:
        reply: Json = {
            "object": "list",
            "results": results,
            "next_cursor": self.next_cursor,
            "has_more": self.next_cursor is not None,
            "type": kind,
            kind: {},
        }
        if self.hit_cap:
            reply["request_status"] = {
                "type": "incomplete",
                "incomplete_reason": "query_result_limit_reached",
            }
        return reply


@dataclass(frozen=True)
class _Position(Generic[T]):
    scope: object
    items: Sequence[T]
    offset: int


class Pager(Generic[T]):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cursors: dict[str, _Position[T]] = {}

    def batch(
        self,
        params: Field,
        scope: object,
        compute: Callable[[], Sequence[T]],
        cap: int | None = None,
    ) -> Batch[T]:
        """Return the page of results that `params` asks for. `compute` gives the whole listing.

        `scope` identifies the listing, and a cursor from another listing is refused.
        """
        size = min(_page_size(params), self._settings.max_batch)
        if "start_cursor" in params:
            at = self._resume(params["start_cursor"].string(), scope)
        else:
            at = _Position(scope, compute(), 0)
        reachable = len(at.items) if cap is None else min(len(at.items), cap)
        end = min(at.offset + size, reachable)
        cursor = self._issue(_Position(scope, at.items, end)) if end < reachable else None
        return Batch(at.items[at.offset : end], cursor, hit_cap=end == reachable < len(at.items))

    def _resume(self, cursor: str, scope: object) -> _Position[T]:
        position = self._cursors.get(cursor)
        if position is None or position.scope != scope:
            raise invalid(f"The start_cursor provided is invalid: {cursor}")
        return position

    def _issue(self, position: _Position[T]) -> str:
        if len(self._cursors) == MAX_CURSORS:
            del self._cursors[next(iter(self._cursors))]
        cursor = ids.new_id()
        self._cursors[cursor] = position
        return cursor


def _page_size(params: Field) -> int:
    field = params.get("page_size", MAX_PAGE_SIZE)
    size = field.number()
    if size > MAX_PAGE_SIZE:
        raise field.should_be(f"≤ `{MAX_PAGE_SIZE}`")
    if size < 1 or not size.is_integer():
        raise field.should_be("a positive integer")
    return int(size)
