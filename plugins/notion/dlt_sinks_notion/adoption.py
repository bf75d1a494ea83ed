"""Find the pages that people made for rows that we are about to create."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dlt_sinks import Change
from dlt_sinks_notion import queries
from dlt_sinks_notion.api import Api, Json
from dlt_sinks_notion.target import SYNC_KEY, Property, Source, Target, key_title
from dlt_sinks_notion.values import convert, plain_text

Key = tuple[Any, ...]

_TEXT = ("title", "rich_text")
_FILTERABLE = (*_TEXT, "number", "url", "email", "phone_number")
_MOST = 100  # results in a reply, and conditions in a filter


def match(api: Api, target: Target, changes: Sequence[Change]) -> Iterator[tuple[Change, str]]:
    for change, page_id in _candidates(api, target, changes):
        # Under read lag, a page that another table has just adopted still looks unmarked.
        if api.adopters.setdefault(page_id, target.table.name) == target.table.name:
            yield change, page_id


def _candidates(
    api: Api, target: Target, changes: Sequence[Change]
) -> Iterator[tuple[Change, str]]:
    if not (target.source and target.table.key):
        return
    fields = [column.field for column in target.table.columns if column.name in target.table.key]
    own = [target.by_field[name] for name in fields if name in target.by_field]
    own = own if len(own) == len(target.table.key) else []
    # A plan comes here with properties that are yet to be made, and so are empty on every page.
    names = list(dict.fromkeys(prop.name for prop in [target.title, *own] if prop.id))
    if own and all(prop.id for prop in own):
        wanted = {c: tuple(c.payload.get(prop.ref) for prop in own) for c in changes}
        keyed = _Unmarked(api, target, target.source, _all(own, "is_not_empty"), names)
        yield from _pairs(wanted, own, keyed.having(own, wanted.values()))
    if target.title not in own and (target.title_field is None or fields == [target.title_field]):
        # Our own pages have the key as their title, so people's may have it there alone.
        wanted = {c: (convert(key_title(c.key), "title"),) for c in changes}
        unkeyed = _Unmarked(api, target, target.source, _all(own, "is_empty"), names)
        found = unkeyed.having([target.title], wanted.values())
        blank = (page for page in found if all(part is None for part in _key(page, own)))
        yield from _pairs(wanted, [target.title], blank)


def _all(properties: list[Property], test: str) -> list[Json]:
    return [_condition(p, test, True) for p in properties if p.id and p.type in _FILTERABLE]


def _condition(prop: Property, test: str, operand: Any) -> Json:
    return {"property": prop.handle, prop.type: {test: operand}}


@dataclass(frozen=True)
class _Unmarked:
    """The pages with no marker that pass some conditions."""

    api: Api
    target: Target
    source: Source
    conditions: list[Json]
    names: list[str]

    def having(self, properties: list[Property], keys: Iterable[Key]) -> Iterator[Json]:
        """At least those that have one of these keys."""
        # Most databases have few such pages or none, and then one request serves the whole run.
        if len(first := self._first(_MOST)) < _MOST:
            return iter(first)
        columns = [
            (prop, {spelling for value in values for spelling in _spellings(prop, value)})
            for prop, values in zip(properties, zip(*keys, strict=True), strict=True)
            if prop.type in _FILTERABLE
        ]
        if not columns:
            return iter(self._first(None))
        prop, spellings = max(columns, key=lambda column: len(column[1]))
        any_of = [_condition(prop, "equals", spelling) for spelling in sorted(spellings)]
        parts = (any_of[start : start + _MOST] for start in range(0, len(any_of), _MOST))
        return (page for part in parts for page in self._query({"or": part}))

    def _first(self, count: int | None) -> list[Json]:
        cache, question = self.target.unmarked, repr((count, self.conditions))
        if question not in cache:
            cache[question] = list(islice(self._query(), count))
        return list(cache[question])

    def _query(self, *conditions: Json) -> Iterator[Json]:
        unmarked = _all([self.target.properties[SYNC_KEY]], "is_empty")
        all_of = [*unmarked, *self.conditions, *conditions]
        return queries.pages(self.api, self.source, all_of, self.names)


def _spellings(prop: Property, value: Any) -> set[Any]:
    if prop.type in _TEXT:
        return {plain_text(value), plain_text(value).strip()} - {""}
    return {value} - {None}


def _pairs(
    wanted: dict[Change, Key], properties: list[Property], pages: Iterable[Json]
) -> Iterator[tuple[Change, str]]:
    # Compared here, because Notion's filters may ignore letter case.
    ids = defaultdict(list)
    for page in {page["id"]: page for page in pages}.values():
        ids[_key(page, properties)].append(page["id"])
    for change, values in wanted.items():
        if None not in (key := tuple(map(_plain, properties, values))):
            yield from ((change, page_id) for page_id in ids[key])


def _key(page: Json, properties: list[Property]) -> Key:
    return tuple(_plain(p, page["properties"].get(p.name, {}).get(p.type)) for p in properties)


def _plain(prop: Property, value: Any) -> Any:
    """A property's value in a form that is the same as written and as read."""
    if value is None or value == []:
        return None
    if prop.type in _TEXT:
        return plain_text(value).strip() or None
    if prop.type in ("select", "status"):
        return value["name"].lower()
    if prop.type == "date":
        return convert(value["start"], "date")["start"]
    if isinstance(value, list):
        return tuple(item.get("name") or item["id"] for item in value)
    return tuple(sorted(value.items())) if isinstance(value, dict) else value
