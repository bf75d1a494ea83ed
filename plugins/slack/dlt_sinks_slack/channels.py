"""From the `channel` option to the channel's id."""

import re
from dataclasses import dataclass

from dlt_sinks import ConfigError
from dlt_sinks_slack import errors
from dlt_sinks_slack.api import Api, Client, Json, Webhook
from dlt_sinks_slack.options import SlackOptions

# Names are in lower case, so none looks like an id.
_ID_OR_LINK = re.compile(r"(?:https://\S+/)?(?P<id>[CDG][A-Z0-9]{8,})/?")
_LET_LIST = errors.add_scope("channels:read (groups:read for a private channel)")


@dataclass(frozen=True)
class Channel:
    address: str
    id: str | None = None
    """`None` for a webhook, or for a name that the token may not look up."""
    name: str | None = None


def locate(client: Client, options: SlackOptions, last_address: str | None) -> Channel:
    if isinstance(client, Webhook):
        if options.channel:
            raise ConfigError(
                "a webhook has a channel of its own. Remove `channel`, or use `token`."
            )
        return Channel(f"webhook/{client.fingerprint}")
    if not (given := (options.channel or "").strip()):
        raise ConfigError("option 'channel' is missing. Set it to a channel's name or id.")
    team = client.bot.team
    if match := _ID_OR_LINK.fullmatch(given):
        return Channel(f"{team}/{match['id']}", match["id"])
    name = given.removeprefix("#").lower()
    by_name = f"{team}/#{name}"
    if found := listing(client, name):
        if found.get("is_archived"):
            raise errors.from_code("is_archived")
        # A new address has no records, so one that began as a name stays a name.
        address = by_name if last_address == by_name else f"{team}/{found['id']}"
        return Channel(address, found["id"], name)
    if last_address and re.fullmatch(rf"{team}/\w+", last_address):
        raise ConfigError(
            f"the token may not look up #{name}, so its rows could be posted a second time. "
            f"{errors.USE_ID} Or: {_LET_LIST}"
        )
    return Channel(by_name, None, name)


def listing(api: Api, name_or_id: str) -> Json | None:
    """The channel as Slack lists it, or `None` if it may be one that the token cannot list."""
    if name_or_id not in api.listed:
        api.listed[name_or_id] = _search(api, name_or_id)
    return api.listed[name_or_id]


def _search(api: Api, wanted: str) -> Json | None:
    names, saw_all = [], True
    # One kind at a time, because each has its own scope.
    for kind in ("public_channel", "private_channel"):
        try:
            for page in api.pages("conversations.list", types=kind):
                for channel in page["channels"]:
                    if wanted in (channel["name"], channel["id"]):
                        return dict(channel)
                    names.append(channel["name"])
        except errors.Refused as error:
            if error.code != "missing_scope":
                raise
            saw_all = False
    if not saw_all or _ID_OR_LINK.fullmatch(wanted):
        return None
    raise ConfigError(
        f"`channel` names #{wanted}, which the app cannot see.{errors.guess(wanted, names)} "
        f"A private channel must have the app in it. {errors.INVITE}"
    )
