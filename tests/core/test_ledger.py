"""The ledger's file and its lock."""

import sqlite3
from contextlib import closing

import pytest

from dlt_sinks import sink
from dlt_sinks.ledger import Stream, open_database, stream
from tests.support.machine import fails
from tests.support.plugins import Outbox, numbered


def test_the_ledger_goes_where_it_is_told_and_is_private(machine):
    path = machine.root / "kept" / "here.db"
    for created in (1, 0):
        done = machine.run(sink(Outbox(), ledger=f"sqlite:///{path}"), numbered(1), "merge", "id")
        assert done.created == created
        machine.wipe()
    assert path.stat().st_mode & 0o077 == 0


def test_a_second_run_of_a_stream_stops_and_another_stream_does_not(machine, monkeypatch):
    monkeypatch.setattr(stream, "_LOCK_SECONDS", 0.1)
    outbox = Outbox()
    url = f"sqlite:///{machine.ledger_dir}/ledger.db"
    with open_database(url) as database, Stream(database, "outbox", "sync").locked():
        machine.run(sink(outbox, stream="other"), numbered(1))
        with fails("another run of the stream 'sync'"):
            machine.run(sink(outbox), numbered(2))
    assert outbox.payloads == numbered(1)
    machine.run(sink(outbox), None)
    assert outbox.payloads == numbered(1, 2)


def test_an_intent_is_on_disk_before_its_request_leaves(machine):
    def count_intents(batch):
        with closing(sqlite3.connect(machine.ledger_dir / "ledger.db")) as ledger:
            seen.append(ledger.execute("SELECT count(*) FROM dlt_sinks_intents").fetchone()[0])

    seen = []
    machine.run(sink(Outbox(count_intents, batch_size=3)), numbered(1, 2, 3, 4))
    count_intents(None)
    assert seen == [3, 1, 0]


@pytest.mark.parametrize(
    ("damage", "words"), [("newer", "Upgrade dlt-sinks"), ("junk", "cannot be used")]
)
def test_a_ledger_that_cannot_be_read_is_refused_clearly(machine, damage, words):
    machine.run(sink(Outbox()), numbered(1))
    path = machine.ledger_dir / "ledger.db"
    if damage == "junk":
        path.write_text("not a database, but long enough to look like one" * 10)
    else:
        with closing(sqlite3.connect(path)) as ledger, ledger:
            ledger.execute("UPDATE dlt_sinks_format SET version = version + 1")
    with fails(str(path), words):
        machine.run(sink(Outbox()), numbered(1))
