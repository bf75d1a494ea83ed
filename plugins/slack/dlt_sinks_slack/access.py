"""What the app may do in a channel, and how to let it do more."""

from dlt_sinks import ConfigError
from dlt_sinks_slack import channels, errors
from dlt_sinks_slack.api import Client, Webhook
from dlt_sinks_slack.target import Target

WEBHOOK = "a webhook cannot read its channel. Use `token` and `channel` instead."
UNLISTED = f"the token may not look up the channel by name. {errors.USE_ID}"
BY_CODE = {
    "missing_scope": "the app may not read the channel. "
    + errors.add_scope("channels:history (groups:history for a private channel)"),
    "not_in_channel": f"the app is not in the channel, and so cannot read it. {errors.INVITE}",
}


def do_without_history(target: Target, why: str) -> None:
    if target.thread_by:
        raise ConfigError(f"`thread_by` finds its threads in the channel's history, but {why}")


def check(client: Client, target: Target) -> list[str]:
    if isinstance(client, Webhook):
        untested = "The webhook was not tested, because only a post would do that."
        return [*_at_least_once(target, WEBHOOK), untested]
    scopes = client.bot.scopes
    if scopes is not None and "chat:write" not in scopes:
        raise errors.from_code("missing_scope", "chat:write")
    if not (channel := target.channel.id):
        untested = "The channel's name was not tested, because only a post would do that."
        return [*_at_least_once(target, UNLISTED), untested]
    listed = channels.listing(client, target.channel.name or channel) or {}
    if listed.get("is_archived"):
        raise errors.from_code("is_archived")
    must_join = scopes is not None and "chat:write.public" not in scopes
    if must_join and listed.get("is_member") is False:
        raise errors.from_code("not_in_channel")
    try:
        client.read("conversations.history", channel=channel, limit=1)
    except errors.Refused as error:
        if error.code not in BY_CODE or (must_join and error.code == "not_in_channel"):
            raise
        return _at_least_once(target, BY_CODE[error.code])
    return []


def _at_least_once(target: Target, why: str) -> list[str]:
    do_without_history(target, why)
    return [f"Delivery is at least once: {why}"]
