"""A wrong plugin is refused when it loads, or stops the run at once and is named."""

import sqlite3
import threading
from dataclasses import dataclass, field, make_dataclass

import pytest

from dlt_sinks import (
    ConfigError,
    Description,
    Fatal,
    History,
    Record,
    Uncertain,
    check,
    failed,
    hookimpl,
    sink,
    status,
    verify,
)
from dlt_sinks._engine.pacing import Pacer
from dlt_sinks._ledger.database import open_database
from dlt_sinks.values import digest
from tests.support.machine import fails
from tests.support.plugins import Outbox, Store, numbered, raising


def plugin(**hooks):
    marked = {n: h if hasattr(h, "dlt_sinks_impl") else hookimpl(h) for n, h in hooks.items()}
    return type("Plugin", (), {"send": hookimpl(lambda self, batch: None), **marked})()


async def coroutine(self, batch):
    pass


def generator(self, batch):
    yield


@hookimpl(wrapper=True)
def wrapper(self, batch):
    return (yield)


def described(**description):
    return lambda self: Description(**description)


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        ({"send": coroutine}, "`send` is async"),
        ({"send": generator}, "`send` is a generator"),
        ({"send": wrapper}, "`send` is a wrapper"),
        ({"scan": lambda self: [], "history": lambda self: None}, "`history` cannot go with"),
        ({"find": lambda self: [], "last_receipt": lambda self: ""}, "cannot go with `find`"),
        ({"read_log": lambda self: []}, "`read_log` needs `by_column`"),
        (
            {
                "read_log": lambda self: [],
                "find": lambda self: [],
                "describe": described(by_column=True),
            },
            "`read_log` cannot go with `find`",
        ),
        ({"last_receipt": lambda self: "", "describe": described(concurrency=2)}, "`concurrency`"),
        ({"describe": described(options=make_dataclass("Options", ["key"]))}, "the option 'key'"),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_when_it_loads(hooks, words):
    with pytest.raises(ConfigError, match=words):
        sink(plugin(**hooks))


def test_a_send_that_only_returns_its_work_delivers_nothing(machine):
    with fails("`send` returned a generator", error=Fatal):
        machine.run(sink(plugin(send=lambda self, batch: generator(self, batch))), numbered(1))
    assert machine.is_pending()


def test_a_bug_in_send_stops_at_once_with_its_intent_open(machine):
    outbox = Outbox(raising(KeyError("name"), times=1))
    with fails("`send` hook failed with KeyError", error=Fatal):
        machine.run(sink(outbox), numbered(1), "merge", "id")
    assert status(machine.pipeline(sink(outbox))).tables["items"].open_intents == 1


def test_a_sqlite_connection_that_connect_makes_works(machine):
    def connect(self):
        with sqlite3.connect(machine.root / "rows.db") as connection:
            connection.execute("CREATE TABLE rows (id)")
            yield connection

    def send(self, batch, client):
        client.executemany("INSERT INTO rows VALUES (:id)", [one.payload for one in batch])

    machine.run(sink(plugin(connect=connect, send=send)), numbered(1, 2))
    assert sqlite3.connect(machine.root / "rows.db").execute("SELECT * FROM rows").fetchall() == [
        (1,),
        (2,),
    ]


def test_a_sink_that_works_by_row_can_have_receipts(machine):
    class ByRow(Outbox):
        receipt = ""

        @hookimpl
        def last_receipt(self):
            return self.receipt

        @hookimpl
        def send(self, batch):
            super().send(batch)
            self.receipt = batch.receipt()
            if len(self.changes) == 1 and len(batch):
                raise Uncertain("the answer was lost")

    by_row = ByRow()
    assert not machine.run(sink(by_row), numbered(1, 2), "merge", "id").at_least_once
    assert by_row.payloads == numbered(1, 2)


def test_a_sink_that_works_by_column_can_have_concurrency(machine):
    both = threading.Barrier(2, timeout=30)
    outbox = Outbox(lambda batch: both.wait(), by_column=True, concurrency=2)
    assert machine.run(sink(outbox), numbered(1, 2), "merge", "id").created == 2


@pytest.mark.parametrize("by_column", [False, True])
def test_a_plugins_own_key_names_rows_that_have_none(machine, by_column):
    class Named(Outbox):
        @hookimpl
        def idempotency_key(self, row):
            return f"row-{row['id']}"

    outbox = Named(by_column=by_column)
    for _ in range(2):
        machine.run(sink(outbox), numbered(1, 2))
    assert [change.idempotency_key for change in outbox.changes] == ["row-1", "row-2"]


@dataclass(kw_only=True)
class Options:
    url: str = field(repr=False)
    region: str = "eu"

    def __post_init__(self):
        if not self.url.startswith("https://"):
            raise ValueError("not a URL")


def test_a_target_is_named_by_its_secret_url_and_by_no_default(machine):
    outbox = Outbox(options=Options)

    def created(**options):
        return machine.run(sink(outbox, **options), numbered(1), "merge", "id").created

    assert created(url="https://a.example.com/hook") == 1
    assert created(url="https://a.example.com/hook", region="eu") == 0
    assert created(url="https://b.example.com/hook") == 1


def test_a_target_of_format_1_keeps_its_records_under_its_new_name(machine):
    to = sink(Outbox(options=Options), url="https://a.example.com/hook", region="eu")
    machine.run(to, numbered(1), "merge", "id")
    with open_database(f"sqlite:///{machine.ledger_dir}/ledger.db") as ledger:
        old = digest({"region": "eu", "base_url": None})
        ledger.run("UPDATE dlt_sinks_places SET address = ?, origin = NULL", (old,))
    assert machine.run(to, numbered(1), "merge", "id").unchanged == 1


def test_status_and_failed_read_only_the_ledger(machine):
    outbox = Outbox(options=Options)
    machine.run(sink(outbox, url="https://a.example.com"), numbered(1), "merge", "id")
    pipeline = machine.pipeline(sink(outbox))
    assert (status(pipeline).tables["items"].records, failed(pipeline)) == (1, [])


def test_a_write_that_lands_after_its_time_out_is_not_doubled(machine, monkeypatch):
    store, late = Store(settle_seconds=None), []

    def time_out(batch):
        late.extend(batch)
        raise Uncertain("timed out")

    def sleep(pacer, seconds):
        while seconds > 3 and late:  # the write takes three seconds
            store._write(late.pop())

    store.before = time_out
    monkeypatch.setattr(Pacer, "sleep", sleep)
    assert machine.run(sink(store), numbered(1)).created == len(store.rows) == 1


def test_verify_says_when_it_could_not_compare(machine):
    class Feed(Outbox):
        @hookimpl
        def history(self):
            records = [Record(None, one.sync_key, one.sync_hash) for one in self.changes]
            return History(records, None, complete=True)

    to = sink(Feed())
    machine.run(to, numbered(1), "merge", "id")
    assert "The content of 1 was not compared" in str(verify(machine.pipeline(to)))


def test_check_fails_for_a_refused_token_whatever_the_message_names():
    def prepare(self, table):
        raise Fatal(f"401 for /tables/{table.name}")

    assert not check(sink(plugin(prepare=prepare))).ok


def test_check_passes_no_step_that_it_could_not_test_without_a_table():
    def prepare(self, table):
        raise ConfigError(f"401 for /tables/{table.name}")

    text = str(check(destination := sink(plugin(prepare=prepare))))
    assert "ok      credentials" not in text
    assert "were not tested. Pass --table. plugin: 401 for /tables/<table>" in text
    assert not check(destination, "items").ok
