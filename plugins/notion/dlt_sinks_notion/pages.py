"""Write and read one page."""

from typing import Any

from dlt_sinks import Batch, Change, Fatal, Record, Rejected
from dlt_sinks_notion.api import Api, Json
from dlt_sinks_notion.databases import read_schema
from dlt_sinks_notion.errors import Saved, Unreachable
from dlt_sinks_notion.target import SYNC_HASH, SYNC_KEY, Property, Source, Target, key_title
from dlt_sinks_notion.values import convert, empty, plain_text


def write(api: Api, target: Target, batch: Batch, change: Change) -> None:
    source = _source(target)
    try:
        if change.op == "create":
            parent = {"type": "data_source_id", "data_source_id": source.id}
            page = api.write("POST", "pages", {"parent": parent, **_body(target, change)})
        else:
            page = api.write("PATCH", f"pages/{change.remote_id}", _body(target, change))
    except Saved as saved:
        batch.confirm(change, change.remote_id or saved.page_id)
    except Unreachable as error:
        # The database, the page and a related page all go missing with the same answer.
        read_schema(api, source)
        if change.remote_id and _live_page(api, source, change.remote_id) is None:
            batch.missing(change)
        else:
            batch.reject(change, error.reason)
    except Rejected as error:
        batch.reject(change, error.reason, error.column)
    else:
        batch.confirm(change, page["id"])


def fetch(api: Api, target: Target, page_id: str) -> Record | None:
    if (page := _live_page(api, _source(target), page_id)) is None:
        return None
    authors = {(page.get(role) or {}).get("id") for role in ("created_by", "last_edited_by")}
    return record(page, untouched=None not in authors and authors == {api.bot_id})


def record(page: Json, untouched: bool = False) -> Record:
    sync_key, sync_hash = (
        plain_text(page["properties"].get(marker, {}).get("rich_text"))
        for marker in (SYNC_KEY, SYNC_HASH)
    )
    return Record(page["id"], sync_key, sync_hash, untouched)


def _source(target: Target) -> Source:
    if target.source is None:
        raise Fatal("the database has not been made yet.")
    return target.source


def _live_page(api: Api, source: Source, page_id: str) -> Json | None:
    try:
        page = api.get(f"pages/{page_id}")
    except Unreachable:
        return None
    moved = page["parent"].get("data_source_id") != source.id
    return None if page["in_trash"] or moved else page


def _body(target: Target, change: Change) -> Json:
    if change.op == "delete":
        cleared: Json = {marker: {"rich_text": []} for marker in (SYNC_KEY, SYNC_HASH)}
        return {"properties": cleared} if change.release else {"in_trash": True}
    values = {
        target.properties[SYNC_KEY].ref: convert(change.sync_key, "rich_text"),
        target.properties[SYNC_HASH].ref: convert(change.sync_hash, "rich_text"),
        **change.payload,
    }
    if change.op == "create" and target.title_field is None:
        values[target.title.ref] = convert(key_title(change.key), "title")
    return {
        "properties": {
            prop.handle: {prop.type: _spelt(prop, values[prop.ref])}
            for prop in target.properties.values()
            if prop.ref in values
        }
    }


def _spelt(prop: Property, value: Any) -> Any:
    """The value to send, with each option in the letter case that the property has it in."""
    if value is None:
        return empty(prop.type)
    if prop.type not in ("select", "multi_select"):
        return value
    known = {option.lower(): option for option in prop.options}
    options = value if isinstance(value, list) else [value]
    options = [{"name": known.get(o["name"].lower(), o["name"])} for o in options]
    return options if isinstance(value, list) else options[0]
