"""The Notion sink: it keeps one page for each row in a Notion database.

This module only declares the plugin's hooks. The modules beside it do the work.
"""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from typing import Literal

from dlt_sinks import Batch, Change, Description, Record, Requests, Row, Table, Work, hookimpl
from dlt_sinks.values import key_digest
from dlt_sinks_notion import adoption, checks, databases, directories, pages, records
from dlt_sinks_notion.api import Api
from dlt_sinks_notion.target import Payload, Target

PropertyType = Literal["select", "multi_select", "url", "email", "phone_number"]


@dataclass(frozen=True, kw_only=True)
class NotionOptions:
    token: str = field(repr=False)
    target: str | None = None
    body: str | None = None
    icon: str | None = None
    cover: str | None = None
    date_ranges: dict[str, str] = field(default_factory=dict)
    types: dict[str, PropertyType] = field(default_factory=dict)


@hookimpl
def describe() -> Description:
    return Description(
        options=NotionOptions,
        table_options=["target", "body", "icon", "cover", "date_ranges", "types"],
        column_options=["body", "icon", "cover", "date_ranges"],
        aliases={"notion_auth": "token", "notion_page_id": "target"},
        patches=True,
        mapping_basis=Target.mapping_basis,
        can_link=True,
        typed_fields=True,
        enriches=True,
        has_trash=True,
        max_batch_size=100,
        requests_per_second=3,
        concurrency=4,
        max_attempts=8,
        timeout=65,  # Notion gives up at 60 s, and its error says if the page was saved
        settle_seconds=10,
    )


@hookimpl
def connect(
    options: NotionOptions, base_url: str | None, timeout: float, requests: Requests
) -> AbstractContextManager[Api]:
    return closing(Api(options.token, base_url, timeout, requests))


@hookimpl
def idempotency_key(row: Row, table: Table) -> str | None:
    return key_digest(row, table.key)


@hookimpl
def prepare(client: Api, table: Table, last_address: str | None) -> Target:
    target = databases.locate(client, table, last_address)
    if target.body_field:
        _ = client.author  # raises now, before any write, if this token cannot write bodies
    return directories.attach(client, target)


@hookimpl
def address(target: Target) -> str | None:
    return target.source and target.source.address


@hookimpl
def ids_by_name(target: Target) -> dict[str, str]:
    return databases.ids_by_name(target)


@hookimpl
def provision(client: Api, target: Target) -> Target:
    made = databases.provision(client, target)
    return made if made is target else directories.attach(client, made)


@hookimpl
def map_row(row: Row, target: Target) -> Payload:
    return target.payload(row)


@hookimpl
def send(batch: Batch, client: Api, target: Target) -> None:
    for change in batch:
        pages.write(client, target, batch, change)


@hookimpl
def find(client: Api, target: Target, prefixes: Sequence[str], values: bool) -> Iterable[Record]:
    return records.find_marked(client, target, prefixes, values=values)


@hookimpl
def scan(client: Api, target: Target, prefix: str, values: bool) -> Iterable[Record]:
    return records.find_marked(client, target, [prefix], values)


@hookimpl
def fetch(
    client: Api, target: Target, remote_ids: Sequence[str], values: bool, trashed: bool
) -> Iterable[Record]:
    return filter(None, (records.fetch(client, target, id_, values, trashed) for id_ in remote_ids))


@hookimpl
def read_records(client: Api, target: Target) -> Iterable[Record]:
    return records.read_all(client, target)


@hookimpl
def match(
    client: Api, target: Target, changes: Sequence[Change]
) -> Iterable[tuple[Change, Record]]:
    return adoption.match(client, target, changes)


@hookimpl
def field_ids(target: Target) -> dict[str, str]:
    return target.field_ids


@hookimpl
def visible(payload: Payload, target: Target) -> Payload:
    return records.visible(payload, target)


@hookimpl
def has_additions(client: Api, target: Target, remote_id: str) -> bool | None:
    return records.has_additions(client, target, remote_id)


@hookimpl
def new_fields(target: Target) -> Sequence[str]:
    return [prop.name for prop in target.missing]


@hookimpl
def estimate(work: Work) -> int:
    # The counts do not say which bodies changed, so assume one changed block in each update. That
    # takes two reads, the write of the block, and a write of the markers before and after it.
    per_update = 5 if work.target.body_field else 1
    return work.creates + per_update * work.updates + work.deletes


@hookimpl
def check(client: Api, target: Target) -> Iterable[str]:
    return list(checks.remarks(client, target))
