"""A `@dlt.destination` function that calls the service's SDK, as dlt's course teaches.

It is tuned well past the lesson: a cursor, one client, even pacing, a checkpoint after each
request, Airtable's upsert, and a handler that skips what the service refuses.
"""

import time
from collections.abc import Callable

import dlt

from benchmarks.peers.job import Job, received
from benchmarks.peers.rows import Row

Write = Callable[[list[Row]], None]

# Each function imports its own SDK, so that start-up pays for no other.


def notion(job: Job) -> Write:
    from notion_client import APIResponseError, Client

    client = Client(auth=job.address["token"], base_url=job.address["base_url"])

    def write(items: list[Row]) -> None:
        [item] = items
        properties = {
            "id": {"title": [{"text": {"content": item["id"]}}]},
            "name": {"rich_text": [{"text": {"content": item["name"]}}]},
            "due": {"date": {"start": item["due"]}},
            "updated": {"number": item["updated"]},
        }
        parent = {"data_source_id": job.address["data_source"]}
        try:
            client.pages.create(parent=parent, properties=properties)
        except APIResponseError as error:
            if error.code != "validation_error":
                raise

    return write


def airtable(job: Job) -> Write:
    from pyairtable import Api
    from requests import HTTPError

    api = Api(job.address["token"], endpoint_url=job.address["base_url"])
    table = api.table(job.address["base"], "items")

    def write(items: list[Row]) -> None:
        try:
            table.batch_upsert([{"fields": item} for item in items], key_fields=["id"])
        except HTTPError as error:
            if error.response.status_code != 422:
                raise

    return write


def slack(job: Job) -> Write:
    from slack_sdk import WebClient
    from slack_sdk.errors import SlackApiError

    client = WebClient(job.address["token"], base_url=job.address["base_url"])

    def write(items: list[Row]) -> None:
        [item] = items
        try:
            client.chat_postMessage(channel=job.address["channel"], text=item["name"])
        except SlackApiError as error:
            if error.response["error"] != "no_text":
                raise

    return write


def main() -> None:
    job, rows = received()
    write = {"notion": notion, "airtable": airtable, "slack": slack}[job.service](job)
    batch_size = 10 if job.service == "airtable" and not job.expects_bad_rows else 1
    next_turn = 0.0

    @dlt.destination(batch_size=batch_size, skip_dlt_columns_and_tables=True)
    def push(items, table) -> None:
        nonlocal next_turn
        time.sleep(max(0, next_turn - time.monotonic()))
        next_turn = time.monotonic() + 1 / job.pace
        write(items)

    source = dlt.resource(rows, name="items", primary_key="id")
    source.apply_hints(incremental=dlt.sources.incremental("updated"))
    dlt.pipeline("compare", destination=push).run(source)


if __name__ == "__main__":
    main()
