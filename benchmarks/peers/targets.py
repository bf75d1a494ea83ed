"""An empty table or channel in each emulator, with the service's limits sped up."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

from dlt_sinks.testing import Emulator
from dlt_sinks_airtable.emulator import AirtableEmulator
from dlt_sinks_notion.emulator import NotionEmulator
from dlt_sinks_slack.emulator import SlackEmulator

LIMITS = {"notion": 3, "airtable": 5, "slack": 1}
LATENCY = 0.2  # short enough that one request at a time can reach every limit


@dataclass(frozen=True)
class Target:
    service: str
    emulator: Emulator
    address: dict[str, str]
    """All that any contender needs to write here."""
    names: Callable[[], list[str]]
    """The name in each record or message."""
    pace: float
    """The requests a second to which every contender holds itself."""
    settle_seconds: float


@contextmanager
def running(service: str, scale: float) -> Iterator[Target]:
    kind, furnish = _SERVICES[service]
    defaults = import_module(f"dlt_sinks_{service}").describe()
    with kind(latency=LATENCY / scale, requests_per_second=LIMITS[service] * scale) as emulator:
        if service == "airtable":
            emulator.lockout /= scale
        address, names = furnish(emulator)
        yield Target(
            service,
            emulator,
            emulator.options | address,
            names,
            pace=defaults.requests_per_second * scale,
            settle_seconds=defaults.settle_seconds / scale,
        )


def _notion(notion: NotionEmulator):
    properties = {"id": "title", "name": "rich_text", "due": "date", "updated": "number"}
    database = notion.add_database("items", properties, notion.add_page("Data"))
    address = {"database": database, "data_source": notion.data_source(database)}
    return address, lambda: [page["name"] for page in notion.rows(database)]


def _airtable(airtable: AirtableEmulator):
    base = airtable.add_base()
    fields = {"id": "singleLineText", "name": "singleLineText", "due": "date", "updated": "number"}
    airtable.add_table(base, "items", fields)
    return {"base": base}, lambda: [record["name"] for record in airtable.rows(base, "items")]


def _slack(slack: SlackEmulator):
    channel = slack.add_channel("items")
    address = {"channel": channel, "webhook_url": slack.webhook_url(channel)}
    return address, lambda: [message["shown"] for message in slack.messages(channel)]


_SERVICES = {
    "notion": (NotionEmulator, _notion),
    "airtable": (AirtableEmulator, _airtable),
    "slack": (SlackEmulator, _slack),
}
