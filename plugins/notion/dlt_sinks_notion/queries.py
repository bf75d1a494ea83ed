"""Read pages by filter, however many there are."""

from collections.abc import Iterator, Sequence

from dlt_sinks import Fatal, Rejected
from dlt_sinks_notion.api import Api, Json
from dlt_sinks_notion.target import SYNC_HASH, SYNC_KEY, Source, Target


def marked(api: Api, target: Target, prefixes: Sequence[str]) -> Iterator[Json]:
    """The pages whose `_sync_key` starts with one of `prefixes`."""
    if not (target.source and target.has(SYNC_KEY)):
        return iter(())
    any_of = [{"property": SYNC_KEY, "rich_text": {"starts_with": prefix}} for prefix in prefixes]
    markers = [name for name in (SYNC_KEY, SYNC_HASH) if target.has(name)]
    return pages(api, target.source, [{"or": any_of}], markers)


def pages(api: Api, source: Source, all_of: list[Json], properties: list[str]) -> Iterator[Json]:
    """Oldest first. A query ends at 10,000 results, so the next starts at the last one's time."""
    start = None
    newest = None
    seen_at_newest: set[str] = set()
    while True:
        since: list[Json] = (
            [{"timestamp": "created_time", "created_time": {"on_or_after": start}}] if start else []
        )
        conditions = all_of + since
        capped = False
        for reply in _replies(api, source, conditions, properties):
            capped = capped or (reply.get("request_status") or {}).get("type") == "incomplete"
            for page in reply["results"]:
                if page["created_time"] != newest:
                    newest, seen_at_newest = page["created_time"], set()
                if page["id"] not in seen_at_newest:
                    seen_at_newest.add(page["id"])
                    yield page
        if not capped:
            return
        if newest == start:
            raise Fatal(
                f"more pages were created at {start} than one Notion query returns, so they "
                "cannot all be read. Spread them over several databases."
            )
        start = newest


def _replies(api: Api, source: Source, all_of: list[Json], properties: list[str]) -> Iterator[Json]:
    body: Json = {
        "filter": all_of[0] if len(all_of) == 1 else {"and": all_of},
        "sorts": [{"timestamp": "created_time", "direction": "ascending"}],
        "page_size": 100,
    }
    while True:
        reply = _query(api, source, body, properties)
        yield reply
        if not reply["has_more"]:
            return
        body["start_cursor"] = reply["next_cursor"]


def _query(api: Api, source: Source, body: Json, properties: list[str]) -> Json:
    # An archived page is still its row's record, and queries leave it out unless asked.
    if api.lists_archived:
        try:
            return api.query(source.id, {**body, "archive_status": "all"}, properties)
        except Rejected as error:
            if "archive_status" not in error.reason:
                raise
            api.lists_archived = False
    return api.query(source.id, body, properties)
