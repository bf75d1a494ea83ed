"""A team's warehouse, and its `syncs.yml`."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count

FIRST_COLUMNS = ("id", "name", "stage", "size", "region", "team", "salary", "at", "seen")
TEAMS = ("red", "blue")
_TICK = 10_000  # more than the default `lag`, so that a cursor really skips rows
_NUMBERS = ("id", "size", "at", "seen")
_LOUD_STAGE = "case when id % 2 = 1 then upper(stage) else stage end as stage"


class Warehouse:
    """The table `items`, in two databases. In the replica, even ids have another name."""

    def __init__(self, folder, ids):
        self.folder = folder
        self.columns = [*FIRST_COLUMNS]
        self.rows, self.removed = {}, {}
        self._clock = count(_TICK, _TICK)
        for id_ in ids:
            self.insert(id_)

    def insert(self, id_=None):
        id_ = id_ or max(self.rows | self.removed) + 1
        row = {"id": id_, "name": f"item {id_}", "stage": "new", "size": 1 + id_ % 3}
        row |= {"region": ("us", "eu")[id_ // 2 % 2], "team": TEAMS[0], "salary": "secret"}
        self.rows[id_] = dict.fromkeys(self.columns, "imported") | row
        self.update(id_)
        return id_

    def update(self, id_, **values):
        now = next(self._clock)
        self.rows[id_] |= values | {"at": now, "seen": now + 1}

    def add_column(self, name, value_of):
        """Fill a new column as a rebuilt model would, without moving any row's `at`."""
        self.columns.append(name)
        for id_, row in (self.rows | self.removed).items():
            row[name] = value_of(id_)

    def path(self, database):
        return self.folder / f"{database}.db"

    def read(self, sync):
        """Return the rows that the sync's table or query has, by id."""
        rows = {row["id"]: row for row in self._held_in(sync.database)}
        for id_, row in rows.items():
            if sync.is_loud and id_ % 2 and row["stage"]:
                row["stage"] = row["stage"].upper()
        return rows

    def save(self, database):
        self.folder.mkdir(exist_ok=True)
        typed = (f"{name} {'integer' if name in _NUMBERS else 'text'}" for name in self.columns)
        with closing(sqlite3.connect(self.path(database))) as db, db:
            db.executescript(
                "drop table if exists items; drop table if exists teams;"
                f"create table items ({', '.join(typed)});"
                "create table teams (id text, name text, size integer, at integer, seen integer)"
            )
            names = ", ".join(f":{name}" for name in self.columns)
            db.executemany(f"insert into items values ({names})", self._held_in(database))
            db.executemany("insert into teams values (?1, ?1, 9, 1, 1)", zip(TEAMS))

    def _held_in(self, database):
        for id_, row in sorted(self.rows.items()):
            differs = database == "replica" and id_ % 2 == 0
            yield row | {"name": row["name"] + " copied"} if differs else dict(row)


@dataclass
class Sync:
    """What the file says about `items`. After a split it describes both syncs."""

    name: str = "crm"
    project: str | None = None
    database: str = "main"
    is_query: bool = False
    """Whether the file has `query:` in place of `table:`."""
    table_name: str | None = None
    """The `table:` that names the query's rows, once an error has asked for it."""
    europes_table_name: str | None = None
    """The same, for the sync that was split off."""
    is_loud: bool = False
    """Whether the query has been edited, so that odd ids have their stage in upper case."""
    key: str | None = "id"
    mode: str = "merge"
    names_mode: bool = True
    cursor: str | None = None
    least_size: int | None = None
    """The bound of `where`."""
    where_is_function: bool = False
    fields: list | None = None
    options: dict = field(default_factory=dict)
    """Other options of `items`, as the file spells them."""
    style: str | None = None
    """For Slack: "template" or "blocks"."""
    wording: str = "first"
    """A constant in a Slack template, or in the body of a `rest` request."""
    only_posts: bool = False
    """Whether a message is never edited, as in a digest or by a webhook."""
    tables: tuple = ("items",)
    is_in_file: bool = True
    takes_over: str | None = None
    split_by: str | None = None
    """Whether "query" or "where" gives each of two syncs a region."""
    teams_moved: bool = False
    """Whether `teams` has a sync of its own."""
    split_from: str | None = None
    """What a sync that was split off takes over, if that is not the first one's present name."""
    forgets: str | None = None
    """The sync that was split off and still lacks its `takes_over`."""

    def wants(self, row):
        return self.least_size is None or row["size"] >= self.least_size

    def sends(self, row):
        return {name: row.get(name) for name in self.fields or row}

    def policy(self, column):
        return self.options.get("write", {}).get(column)


def entries(sync, columns, source, place):
    """Return the `syncs:` of the file, for a sync that writes to this place."""
    if not sync.is_in_file:
        # Another sync to the same sink, which shares the ledger.
        return {"others": _entry(sync, columns, source, place, ("others",), None)}
    entry = partial(_entry, sync, columns, source, place)
    found = {sync.name: entry(sync.tables, "us") | _given({"takes_over": sync.takes_over})}
    split_off = {
        "europe": sync.split_by and entry(("items",), "eu"),
        "groups": sync.teams_moved and entry(("teams",), None),
    }
    for name, keys in _given(split_off).items():
        found[name] = keys | _given(
            {"takes_over": name != sync.forgets and (sync.split_from or sync.name)}
        )
    return found


def _entry(sync, columns, source, place, tables, region):
    parts = {
        "items": _items(sync, columns, place, region if sync.split_by else None),
        "teams": {"key": "id", "mode": "merge", "options": place.teams_options()},
    }
    parts["others"] = parts["teams"] | {
        "query": "select * from teams where 0",
    }
    entry = {"source": str(source), "to": place.sink}
    if tables == ("items",) and not sync.teams_moved and "teams" not in sync.tables:
        name = sync.europes_table_name if region == "eu" else sync.table_name
        entry |= parts["items"] | _given({"table": name or (None if sync.is_query else "items")})
        return entry | {"options": place.options | entry["options"]}
    return entry | {"options": dict(place.options), "tables": {n: parts[n] for n in tables}}


def _items(sync, columns, place, region):
    conditions = [f"region == '{region}'"] if sync.split_by == "where" else []
    if sync.least_size is not None and not sync.where_is_function:
        conditions.append(f"size >= {sync.least_size}")
    options = {
        "where": " and ".join(conditions),
        "fields": {name: name for name in sync.fields or ()},
    }
    keys = {
        "query": _query(sync, columns, region if sync.split_by == "query" else None),
        "key": sync.key,
        "mode": sync.names_mode and sync.mode,
        "cursor": sync.cursor,
    }
    return _given(keys) | {"options": _given(options) | place.items_options(sync) | sync.options}


def _query(sync, columns, region):
    is_named = sync.table_name or sync.europes_table_name
    if not (sync.is_query or is_named or sync.is_loud or region):
        return None
    listed = [_LOUD_STAGE if name == "stage" else name for name in columns]
    condition = f" where region = '{region}'" if region else ""
    return f"select {', '.join(listed) if sync.is_loud else '*'} from items{condition}"


def _given(values):
    return {name: value for name, value in values.items() if value}
