"""Read our markers back from a channel's history and its threads."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from dlt_sinks import History, Record
from dlt_sinks_slack import access, errors, markers
from dlt_sinks_slack.api import Api, Client, Json, Webhook
from dlt_sinks_slack.markers import MessageId
from dlt_sinks_slack.target import Target

# Someone else's message may show before an earlier one of ours, so it proves less.
_OVERTAKING_SECONDS = 300


class Bookmark(NamedTuple):
    """Times are decimals, because Slack misreads a float's seventh place as an empty page."""

    seen: Decimal = Decimal(0)
    """Every message and reply of ours up to here has been read."""
    start: Decimal = Decimal(0)
    """No later than our oldest thread's parent, on which alone a new reply shows."""

    def __str__(self) -> str:
        return f"{self.seen:.6f} {self.start:.6f}"


def history(client: Client, target: Target, since: str | None) -> History | None:
    if isinstance(client, Webhook):
        why = access.WEBHOOK
    elif not target.channel.id:
        why = access.UNLISTED
    else:
        try:
            bookmark = Bookmark(*map(Decimal, (since or "").split()))
            return _read(client, target, target.channel.id, bookmark)
        except errors.Refused as error:
            if error.code not in access.BY_CODE:
                raise
            why = access.BY_CODE[error.code]
    access.do_without_history(target, why)
    return None


def fetch(client: Client, remote_id: str) -> Record | None:
    if isinstance(client, Webhook):
        return None
    channel, ts, parent, _ = MessageId.read(remote_id)
    only = {"oldest": ts, "latest": ts, "inclusive": True}
    if parent:
        found = list(_replies(client, channel, parent, **only))
    else:
        found = client.read("conversations.history", **_in(channel), **only)["messages"]
    for message in found:
        if message["ts"] == ts and not _is_tombstone(message):
            return next(iter(markers.records(channel, message)), Record(remote_id, "", ""))
    return None


def _read(api: Api, target: Target, channel: str, bookmark: Bookmark) -> History:
    ours, threads, newest, hidden = [], [], Decimal(0), False
    bound = {"oldest": f"{bookmark.start:.6f}"} if bookmark.start else {}
    for page in api.pages("conversations.history", **_in(channel), **bound):
        hidden |= bool(page.get("is_limited"))
        for message in page["messages"]:
            newest = max(newest, _last_activity(message))
            # Anyone can copy metadata, but not our bot's id.
            if message.get("bot_id") == api.bot.id:
                ours.append(message)
            elif _is_tombstone(message):  # a deleted parent, which may hold replies of ours
                threads.append(message)
    parents = [m for m in ours if markers.thread_of(m).startswith(target.thread_prefix)]
    for thread in threads + parents:
        if Decimal(thread.get("latest_reply", 0)) > bookmark.seen:
            replies = _replies(api, channel, thread["ts"], oldest=f"{bookmark.seen:.6f}")
            ours += (reply for reply in replies if reply.get("bot_id") == api.bot.id)
    # If a parent was posted twice, the copy with the replies is the one that stays.
    for parent in sorted(parents, key=lambda m: (not m.get("reply_count"), _time(m))):
        target.threads.setdefault(markers.thread_of(parent), parent["ts"])
    target.is_readable = True
    seen = max(bookmark.seen, newest - _OVERTAKING_SECONDS, *map(_time, ours))
    # The lower bound is exclusive.
    start = min([seen, *(_time(parent) - Decimal("0.000001") for parent in parents)])
    return History(
        [record for m in sorted(ours, key=_time) for record in markers.records(channel, m)],
        str(Bookmark(seen, start)),
        complete=not (bookmark.seen or hidden),
    )


def _replies(api: Api, channel: str, parent: str, **bounds: object) -> Iterator[Json]:
    try:
        for page in api.pages("conversations.replies", **_in(channel), ts=parent, **bounds):
            yield from (message for message in page["messages"] if message["ts"] != parent)
    except errors.Refused as error:
        if error.code != "thread_not_found":
            raise


def _in(channel: str) -> Json:
    # Without the flag, metadata comes back with no payload.
    return {"channel": channel, "include_all_metadata": True}


def _time(message: Json) -> Decimal:
    return Decimal(message["ts"])


def _last_activity(message: Json) -> Decimal:
    return Decimal(message.get("latest_reply") or message["ts"])


def _is_tombstone(message: Json) -> bool:
    return message.get("subtype") == "tombstone"
