"""Reading channels, history and threads."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from dlt_sinks_slack.emulator import paging, render, timestamps
from dlt_sinks_slack.emulator.arguments import Arguments
from dlt_sinks_slack.emulator.errors import ApiError
from dlt_sinks_slack.emulator.model import Json, Message
from dlt_sinks_slack.emulator.settings import Settings
from dlt_sinks_slack.emulator.workspace import Workspace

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
    ranks = {channel: rank for rank, channel in enumerate(workspace.channels.values())}
    listed = [
        channel
        for channel in ranks
        if ("private_channel" if channel.private else "public_channel") in types
        and (channel.member or not channel.private)
    ]
    channels, cursor = paging.page(listed, ranks.__getitem__, args, workspace.settings)
    # Slack filters after paging, so a page can be empty and still not be the last.
    if args.flag("exclude_archived"):
        channels = [channel for channel in channels if not channel.archived]
    return {
        "channels": [render.channel(channel) for channel in channels],
        "response_metadata": {"next_cursor": cursor},
    }


def history(workspace: Workspace, args: Arguments) -> Json:
    messages = _readable(workspace, args)
    wanted = _within_bounds([message for message in messages if not message.thread_ts], args)
    recent = _recent(wanted, workspace.settings)
    page, cursor = paging.page(recent, lambda message: -_time(message), args, workspace.settings)
    reply = _reply(page, cursor, messages, args)
    return {**reply, "is_limited": True} if len(recent) < len(wanted) else reply


def replies(workspace: Workspace, args: Arguments) -> Json:
    messages = _recent(_readable(workspace, args), workspace.settings)
    ts = args.text("ts")
    parent = next((message for message in messages if message.ts == ts), None)
    if parent is None:
        raise ApiError("thread_not_found")
    wanted = _within_bounds([message for message in messages if message.thread_ts == ts], args)
    page, cursor = paging.page(wanted, _time, args, workspace.settings)
    # The parent heads every page, whatever the bounds.
    return _reply([parent, *page], cursor, messages, args)


def _readable(workspace: Workspace, args: Arguments) -> list[Message]:
    channel = workspace.find(args.text("channel"))
    workspace.require("groups:history" if channel.private else "channels:history")
    if not channel.member:
        raise ApiError("not_in_channel")
    return sorted(channel.messages.visible().values(), key=_time)


def _within_bounds(messages: Sequence[Message], args: Arguments) -> list[Message]:
    oldest, latest = _bound(args, "oldest"), _bound(args, "latest") or math.inf
    if args.flag("inclusive"):
        return [message for message in messages if oldest <= _time(message) <= latest]
    return [message for message in messages if oldest < _time(message) < latest]


def _bound(args: Arguments, key: str) -> int:
    ts = args.text(key, "") or "0"
    if not re.fullmatch(r"\d+(\.\d+)?", ts):
        raise ApiError(f"invalid_ts_{key}")
    return timestamps.from_text(ts)


def _recent(messages: Sequence[Message], settings: Settings) -> Sequence[Message]:
    if settings.history_limit is None:
        return messages
    horizon = timestamps.from_datetime(settings.clock() - settings.history_limit)
    return [message for message in messages if _time(message) >= horizon]


def _reply(
    page: Sequence[Message], cursor: str, messages: Sequence[Message], args: Arguments
) -> Json:
    threads: dict[str | None, list[Message]] = defaultdict(list)
    for message in messages:
        threads[message.thread_ts].append(message)
    payload = args.flag("include_all_metadata")
    shown = [render.message(message, threads[message.ts], payload=payload) for message in page]
    more = {"response_metadata": {"next_cursor": cursor}} if cursor else {}
    return {"messages": shown, "has_more": bool(cursor), **more}


def _time(message: Message) -> int:
    return timestamps.from_text(message.ts)
