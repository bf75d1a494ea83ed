"""What a workspace is made of."""

import secrets
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dlt_sinks.testing import LaggingStore

Json = dict[str, Any]


def new_id(prefix: str) -> str:
    alphabet = string.ascii_uppercase + string.digits
    return prefix + "".join(secrets.choice(alphabet) for _ in range(10))


@dataclass(frozen=True)
class Author:
    role: str
    user_id: str | None = None
    bot_id: str | None = None


SLACKBOT = Author("slackbot", "USLACKBOT")


@dataclass(frozen=True)
class Content:
    """What a message says, and the arguments that decide how Slack reads it."""

    text: str
    blocks: Sequence[Json] = ()
    parse: str | None = None
    link_names: bool = False
    mrkdwn: bool = True
    unfurls: bool = True


@dataclass(frozen=True)
class Message:
    """A message as one write left it."""

    ts: str
    author: Author
    content: Content
    metadata: Json | None = None
    thread_ts: str | None = None  # on replies only
    edited_ts: str | None = None
    subtype: str | None = None


@dataclass(eq=False, repr=False)
class Channel:
    name: str
    private: bool
    member: bool
    messages: LaggingStore[Message]
    archived: bool = False
    id: str = field(default_factory=lambda: new_id("C"))
    webhook_secret: str = field(default_factory=lambda: f"{new_id('B')}/{secrets.token_hex(12)}")
    # Neither a notification nor a fetch is undone by editing or deleting the message.
    pings: list[str] = field(default_factory=list)
    previews: list[str] = field(default_factory=list)
