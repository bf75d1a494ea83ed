"""The API methods that find channels and people, and read history and threads."""

import base64
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from dlt_sinks_slack.emulator import render
from dlt_sinks_slack.emulator.arguments import Arguments
from dlt_sinks_slack.emulator.errors import ApiError
from dlt_sinks_slack.emulator.model import Content, Json, Message, read_ts, to_microseconds
from dlt_sinks_slack.emulator.settings import Settings
from dlt_sinks_slack.emulator.workspace import Workspace

DEFAULT_LIMIT = 100
MAX_LIMIT = 999

T = TypeVar("T")

_LIST_SCOPES = {
    "public_channel": "channels:read",
    "private_channel": "groups:read",
    "im": "im:read",
    "mpim": "mpim:read",
}


def list_channels(workspace: Workspace, args: Arguments) -> Json:
    types = args.text("types", "public_channel").split(",")
    for kind in types:
        if kind not in _LIST_SCOPES:
            raise ApiError("invalid_types")
        workspace.require(_LIST_SCOPES[kind])
    team = workspace.id
    if workspace.settings.org_wide:
        if "team_id" not in args:
            raise ApiError("missing_argument", arg="team_id")
        if (team := args.text("team_id")) not in workspace.teams:
            raise ApiError("team_access_not_granted")
    ranks = {channel: rank for rank, channel in enumerate(workspace.channels.values())}
    listed = [
        channel
        for channel in ranks
        if channel.kind in types and (channel.member or not channel.private)
        if (channel.team or workspace.id) == team
    ]
    channels, cursor = _page(listed, ranks.__getitem__, args, workspace.settings)
    # Slack filters after paging, so a page can be empty and still not be the last.
    if args.flag("exclude_archived"):
        channels = [channel for channel in channels if not channel.archived]
    return {
        "channels": [render.channel(channel) for channel in channels],
        "response_metadata": {"next_cursor": cursor},
    }


def look_up_by_email(workspace: Workspace, args: Arguments) -> Json:
    workspace.require("users:read.email")
    email = args.text("email").lower()
    for person in workspace.people.values():
        if person.email.lower() == email and not person.deactivated:
            return {"user": {"id": person.id, "deleted": False, "profile": {"email": person.email}}}
    raise ApiError("users_not_found")


def user_info(workspace: Workspace, args: Arguments) -> Json:
    workspace.require("users:read")
    if not (person := workspace.people.get(args.text("user"))):
        raise ApiError("user_not_found")
    name = person.email.partition("@")[0]
    return {"user": {"id": person.id, "name": name, "real_name": name.title()}}


def open_direct(workspace: Workspace, args: Arguments) -> Json:
    workspace.require("im:write")
    if "users" not in args:
        raise ApiError("users_list_not_supplied")
    first, *others = args.texts("users")
    if others:
        raise ApiError("invalid_arguments", "the emulator does not support group messages")
    if first not in workspace.people:
        raise ApiError("user_not_found")
    if workspace.people[first].deactivated:
        raise ApiError("user_disabled")
    return {"channel": {"id": workspace.direct(first).id}}


def history(workspace: Workspace, args: Arguments) -> Json:
    messages = _readable(workspace, args)
    wanted = _within_bounds([message for message in messages if not message.thread_ts], args)
    recent = _recent(wanted, workspace.settings)
    page, cursor = _page(recent, lambda message: -_time(message), args, workspace.settings)
    reply = _reply(page, cursor, messages, args)
    return {**reply, "is_limited": True} if len(recent) < len(wanted) else reply


def replies(workspace: Workspace, args: Arguments) -> Json:
    messages = _recent(_readable(workspace, args), workspace.settings)
    ts = args.text("ts")
    parent = next((message for message in messages if message.ts == ts), None)
    if parent is None:
        raise ApiError("thread_not_found")
    wanted = _within_bounds([message for message in messages if message.thread_ts == ts], args)
    page, cursor = _page(wanted, _time, args, workspace.settings)
    # The parent heads every page, whatever the bounds.
    return _reply([parent, *page], cursor, messages, args)


def _readable(workspace: Workspace, args: Arguments) -> list[Message]:
    channel = workspace.find(args.text("channel"))
    workspace.require(_LIST_SCOPES[channel.kind].replace(":read", ":history"))
    if not channel.member:
        raise ApiError("not_in_channel")
    messages = list(channel.messages.visible().values())
    if channel.archived_at:
        notice, subtype = Content("archived the channel"), "channel_archive"
        messages.append(Message(channel.archived_at, workspace.person, notice, subtype=subtype))
    return sorted(messages, key=_time)


def _within_bounds(messages: Sequence[Message], args: Arguments) -> list[Message]:
    oldest, latest = _bound(args, "oldest"), _bound(args, "latest") or math.inf
    if args.flag("inclusive"):
        return [message for message in messages if oldest <= _time(message) <= latest]
    return [message for message in messages if oldest < _time(message) < latest]


def _bound(args: Arguments, key: str) -> int:
    ts = args.text(key, "") or "0"
    if not re.fullmatch(r"\d+(\.\d+)?", ts):
        raise ApiError(f"invalid_ts_{key}")
    return read_ts(ts)


def _recent(messages: Sequence[Message], settings: Settings) -> Sequence[Message]:
    if settings.history_limit is None:
        return messages
    horizon = to_microseconds(settings.clock() - settings.history_limit)
    return [message for message in messages if _time(message) >= horizon]


def _reply(
    page: Sequence[Message], cursor: str, messages: Sequence[Message], args: Arguments
) -> Json:
    threads: dict[str | None, list[Message]] = defaultdict(list)
    for message in messages:
        threads[message.thread_ts].append(message)
    payload = args.flag("include_all_metadata")
    rendered = [render.message(message, threads[message.ts], payload=payload) for message in page]
    more = {"response_metadata": {"next_cursor": cursor}} if cursor else {}
    return {"messages": rendered, "has_more": bool(cursor), **more}


def _time(message: Message) -> int:
    return read_ts(message.ts)


def _page(
    items: Sequence[T], rank: Callable[[T], int], args: Arguments, settings: Settings
) -> tuple[Sequence[T], str]:
    """Return the requested page of `items`, sorted by `rank`, and the next cursor or "".

    A cursor names the item that comes next, so paging survives posts and deletions.
    """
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
