"""A record for each row in any REST API, by configuration."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import fields, replace
from itertools import islice
from math import ceil

from dlt_sinks import Batch, Change, Description, Record, Requests, Row, Table, Work, hookimpl
from dlt_sinks.values import as_text
from dlt_sinks_rest import writes
from dlt_sinks_rest.client import Client
from dlt_sinks_rest.config import Config, RestOptions
from dlt_sinks_rest.target import Target

_BATCH_SIZE = 100


@hookimpl
def describe() -> Description:
    by_table = [one.name for one in fields(RestOptions) if one.name not in ("auth", "headers")]
    return Description(
        options=RestOptions, table_options=by_table, patches=True, for_options=_describe_table
    )


def _describe_table(options: RestOptions) -> Description:
    """Return what the sink can do for one table, which follows from the requests it is given."""
    config = Config(options)
    unused = [] if config.listing else ["scan", "fetch", "read_records"]
    if not (options.text_values or config.named_fields):
        unused.append("map_row")
    dispositions = ("append", "merge", "replace") if config.update else ("append",)
    return replace(
        describe(),
        idempotent=config.is_idempotent,
        patches=config.patches or not config.create,  # with none, its tables have their own
        dispositions=dispositions[1:] if config.upsert else dispositions,
        unused_hooks=unused,
        batch_size=_BATCH_SIZE if config.has_batches else 1,
        on_delete="delete" if config.delete else "keep",
    )


@hookimpl
def connect(
    options: RestOptions, base_url: str | None, timeout: float, requests: Requests
) -> AbstractContextManager[Client]:
    return closing(Client(options, base_url, timeout, requests))


@hookimpl
def prepare(client: Client, table: Table, last_address: str | None) -> Target:
    return Target.of(client, table, last_address)


@hookimpl
def address(target: Target) -> str:
    return target.address


@hookimpl
def map_row(row: Row, target: Target) -> Row:
    convert = as_text if target.table.options.text_values else lambda value: value
    return {name: convert(value) for name, value in row.items() if name not in target.unsent_fields}


@hookimpl
def send(batch: Batch, target: Target) -> None:
    writes.send(batch, target)


@hookimpl
def scan(target: Target, prefix: str, values: bool) -> Iterable[Record]:
    ours = (r for r in target.records.listed() if r.sync_key and r.sync_key.startswith(prefix))
    return (target.records.as_mapped(record, values) for record in ours)


@hookimpl
def fetch(target: Target, remote_ids: Sequence[str], values: bool) -> Iterable[Record]:
    return [target.records.as_mapped(one, values) for one in target.records.fetch(remote_ids)]


@hookimpl
def read_records(target: Target) -> Iterable[Record]:
    return target.records.listed()


@hookimpl
def preview(changes: Sequence[Change], target: Target) -> str:
    return target.preview(changes)


@hookimpl
def estimate(work: Work) -> int:
    config = work.target.config
    counts = zip(
        (config.create, config.update, config.delete),
        (work.creates, work.updates, work.deletes),
        strict=True,
    )
    return sum(
        ceil(count / (work.batch_size if write.is_batch else 1)) * (2 if write.wait else 1)
        for write, count in counts
        if write
    )


@hookimpl
def check(target: Target) -> Iterable[str]:
    if not target.config.listing:
        return ["With no `list`, only a write could test `base_url` and `auth`."]
    list(islice(target.records.listed(), 1))
    return ["Only a write could test the requests that write. A dry run shows them."]
