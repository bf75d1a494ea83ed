"""Two empty targets in each service: one for the sink, and one for the hand-written script.

Kafka, Meilisearch and PostgreSQL are real servers. The emulators run in this process, with no rate
limit, so their CPU time counts for neither side.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from uuid import uuid4

from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.kafka import PARTITIONS
from benchmarks.routes.shapes import column_kinds
from benchmarks.routes.sources import create_table
from dlt_sinks_sheets.emulator import SheetsEmulator
from dlt_sinks_slack.emulator import SlackEmulator
from tests.support import broker, postgres, rest_servers, services

LOADS = ("first load", "unchanged", "dry run", "1% changed", "log KEY")
OPERATIONS = (*LOADS, "verify", "undo")
READ_NO_SOURCE = ("log KEY", "verify", "undo")


class Target(NamedTuple):
    options: dict[str, Any]
    """The sink's."""
    address: dict[str, Any]
    """All that the script needs."""


class Servers:
    """The real servers, which start when first needed."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._started: dict[Any, Any] = {}

    def get(self, start: Callable[..., Any], **arguments: Any) -> Any:
        if start not in self._started:
            self._started[start] = self._stack.enter_context(start(**arguments))
        return self._started[start]

    @property
    def kafka(self) -> str:
        return self.get(broker.running, options=())


@contextmanager
def kafka_topics(address: str, topics: list[str]) -> Iterator[None]:
    """Create empty topics, and delete them afterwards."""
    admin = AdminClient({"bootstrap.servers": address})
    for made in admin.create_topics([NewTopic(name, PARTITIONS) for name in topics]).values():
        made.result()
    time.sleep(0.5)  # until every partition has its leader
    try:
        yield
    finally:
        for deleted in admin.delete_topics(topics).values():
            deleted.result()


@contextmanager
def _kafka(servers: Servers, shape: str) -> Iterator[Target]:
    address = servers.kafka
    ours, theirs = topics = [f"orders-{uuid4().hex}" for _ in range(2)]
    with kafka_topics(address, topics):
        yield Target({"bootstrap_servers": address, "topic": ours}, {"url": address, "to": theirs})


@contextmanager
def _rest(servers: Servers, shape: str) -> Iterator[Target]:
    server = servers.get(rest_servers.meilisearch)
    for index in ("orders", "by_hand"):
        server.http.delete(f"/indexes/{index}")
        # Only storing is asked of the server, so that the benchmark ends sooner.
        server.http.patch(f"/indexes/{index}/settings", json={"searchableAttributes": ["id"]})
    server.items("orders")  # which waits for those tasks
    yield Target(server.options(), {"url": server.url, "token": server.auth["token"]})


@contextmanager
def _sql(servers: Servers, shape: str) -> Iterator[Target]:
    with postgres.database(servers.get(postgres.server)) as url:
        postgres.execute(url, ";".join(create_table(name, shape) for name in ("orders", "by_hand")))
        yield Target({"url": url.replace("postgresql://", "postgresql+psycopg://")}, {"url": url})


@contextmanager
def _notion(servers: Servers, shape: str) -> Iterator[Target]:
    types = {"text": "rich_text", "bool": "checkbox", "date": "date", "timestamp": "date"}
    fields = {name: types.get(kind, "number") for name, kind in column_kinds(shape).items()}
    fields["id"] = "title"
    with services.running("notion") as service:
        notion = service.emulator
        source = notion.data_source(notion.add_database("by hand", fields, service.page))
        yield Target(service.options, notion.options | {"to": source, "fields": fields})


@contextmanager
def _airtable(servers: Servers, shape: str) -> Iterator[Target]:
    types = {"text": "singleLineText", "bool": "checkbox", "date": "date", "timestamp": "dateTime"}
    fields = {name: types.get(kind, "number") for name, kind in column_kinds(shape).items()}
    with services.running("airtable") as service:
        service.emulator.add_table(service.base, "by_hand", fields)
        yield Target(service.options, service.emulator.options | {"to": service.base})


@contextmanager
def _slack(servers: Servers, shape: str) -> Iterator[Target]:
    with SlackEmulator() as slack:
        options = slack.options | services.UNPACED | {"channel": slack.add_channel("orders")}
        yield Target(options, slack.options | {"to": slack.add_channel("by-hand")})


@contextmanager
def _sheets(servers: Servers, shape: str) -> Iterator[Target]:
    with SheetsEmulator() as sheets:
        options = sheets.options | services.UNPACED | {"spreadsheet": sheets.add_spreadsheet()}
        yield Target(options, sheets.options | {"to": sheets.add_spreadsheet()})


@contextmanager
def _print(servers: Servers, shape: str) -> Iterator[Target]:
    yield Target({}, {})


class Sink(NamedTuple):
    target: Callable[[Servers, str], Any]
    most_rows: int
    """What counts as large for its service."""
    operations: tuple[str, ...] = OPERATIONS


SINKS = {
    "kafka": Sink(_kafka, 10**9, LOADS),
    "rest": Sink(_rest, 100_000),
    "sql": Sink(_sql, 100_000),
    "print": Sink(_print, 100_000, LOADS),
    "sheets": Sink(_sheets, 1000),
    "airtable": Sink(_airtable, 1000),
    "notion": Sink(_notion, 500),
    "slack": Sink(_slack, 300, (*LOADS, "verify")),
}
