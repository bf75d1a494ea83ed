"""Find the pages that people made for rows that we are about to create."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from dlt_sinks import Change
from dlt_sinks_notion import queries
from dlt_sinks_notion.api import Api, Json
from dlt_sinks_notion.target import SYNC_KEY, Property, Source, Target, key_title
from dlt_sinks_notion.values import convert, plain_text

Key = tuple[Any, ...]

_UNMARKED = {"property": SYNC_KEY, "rich_text": {"is_empty": True}}
_FILTERABLE = ("title", "rich_text", "number", "url", "email", "phone_number")
_ONE_REPLY = 100


def match(api: Api, target: Target, changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
    if not (target.source and target.table.key):
        return
    fields = [column.field for column in target.table.columns if column.name in target.table.key]
    own = [target.by_field[name] for name in fields if name in target.by_field]
    own = own if len(own) == len(target.table.key) else []
    pages = _Unmarked(api, target, target.source, own)
    if own:
        wanted = {c: tuple(_plain(p, c.payload.get(p.ref)) for p in own) for c in changes}
        yield from _pairs(wanted, own, pages.having(own, wanted.values()))
    if target.title_field is None:
        # Our own pages have the key as their title, so people's may have it there alone.
        wanted = {c: (key_title(c.key).strip(),) for c in changes}
        found = pages.having([target.title], wanted.values())
        blank = (page for page in found if not any(part is not None for part in _key(page, own)))
        yield from _pairs(wanted, [target.title], blank)


class _Unmarked:
    def __init__(self, api: Api, target: Target, source: Source, own: list[Property]) -> None:
        self._api = api
        self._source = source
        self._cache = target.unmarked
        self._names = list(dict.fromkeys(prop.name for prop in [target.title, *own]))

    def having(self, properties: list[Property], keys: Iterable[Key]) -> Iterable[Json]:
        """At least the unmarked pages that have one of these keys."""
        # Most databases have few such pages or none, and then one request serves the whole run.
        if "first" not in self._cache:
            self._cache["first"] = list(islice(self._query(), _ONE_REPLY))
        if len(self._cache["first"]) < _ONE_REPLY:
            return list(self._cache["first"])
        columns = [
            (prop, sorted(set(values) - {None}))
            for prop, values in zip(properties, zip(*keys, strict=True), strict=True)
            if prop.type in _FILTERABLE
        ]
        if not columns:
            if "all" not in self._cache:
                self._cache["all"] = list(self._query())
            return list(self._cache["all"])
        prop, values = max(columns, key=lambda column: len(column[1]))
        any_of = [{"property": prop.name, prop.type: {"equals": value}} for value in values]
        return self._query({"or": any_of}) if any_of else ()

    def _query(self, *conditions: Json) -> Iterator[Json]:
        return queries.pages(self._api, self._source, [_UNMARKED, *conditions], self._names)


def _pairs(
    wanted: dict[Change, Key], properties: list[Property], pages: Iterable[Json]
) -> Iterator[tuple[Change, str]]:
    # Compared here, because Notion's filters may ignore letter case.
    ids = defaultdict(list)
    for page in pages:
        ids[_key(page, properties)].append(page["id"])
    for change, key in wanted.items():
        if None not in key:
            yield from ((change, page_id) for page_id in ids[key])


def _key(page: Json, properties: list[Property]) -> Key:
    return tuple(_plain(p, page["properties"].get(p.name, {}).get(p.type)) for p in properties)


def _plain(prop: Property, value: Any) -> Any:
    """A property's value in a form that is the same as written and as read."""
    if value is None or value == []:
        return None
    if prop.type in ("title", "rich_text"):
        return plain_text(value).strip() or None
    if prop.type in ("select", "status"):
        return value["name"].casefold()
    if prop.type == "date":
        return convert(value["start"], "date")["start"]
    if isinstance(value, list):
        return tuple(item.get("name") or item["id"] for item in value)
    return tuple(sorted(value.items())) if isinstance(value, dict) else value
