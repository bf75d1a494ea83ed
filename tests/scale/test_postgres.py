"""What can only happen to a ledger on a server."""

import traceback
from contextlib import contextmanager
from itertools import count

import pytest
from sqlalchemy import make_url

from dlt_sinks import ConfigError, Fatal, hookimpl, sink
from dlt_sinks._engine.pacing import Pacer
from dlt_sinks._ledger.database import Budget
from tests.support.ledgers import cut_off
from tests.support.machine import fails
from tests.support.plugins import Log, Outbox, Store, numbered
from tests.support.releases import trace_text

ROWS = numbered(*range(6))


def cutting(url, on):
    calls = count(1)
    return lambda *_: next(calls) == on and cut_off(url)


@pytest.mark.slow
@pytest.mark.parametrize("wiped", [False, True])
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("kind", [Store, Log])
def test_losing_the_database_loses_and_doubles_nothing(machine, shared_ledger, kind, moment, wiped):
    plugin = kind(**{moment: cutting(shared_ledger, on=2)}, batch_size=2)
    with fails("cannot be used", "Nothing is lost", error=Fatal):
        machine.run(sink(plugin, ledger=shared_ledger), ROWS, "merge", "id")
    if wiped:
        machine.wipe()
    machine.run(sink(plugin, ledger=shared_ledger), ROWS, "merge", "id")
    sent = plugin.rows if kind is Store else [change.payload for change in plugin.changes]
    assert sorted(sent, key=str) == ROWS


class OneByOne:
    """Sends a long batch change by change, and tells the core nothing until the end."""

    def __init__(self, after):
        self.sent, self.after = [], after

    def post(self, change):
        self.sent.append(change.payload)
        self.after()

    @hookimpl
    def send(self, batch):
        for change in batch:
            self.post(change)


class Paced(OneByOne):
    @hookimpl
    @contextmanager
    def connect(self, requests):
        yield requests

    @hookimpl
    def send(self, batch, client):
        for change in list(batch):
            client.write(lambda change=change: self.post(change))


@pytest.mark.parametrize("kind", [OneByOne, Paced])
def test_a_worker_that_lost_its_lock_stops_inside_a_batch(machine, shared_ledger, kind):
    plugin = kind(cutting(shared_ledger, on=2))
    with fails("cannot be used"):
        machine.run(sink(plugin, ledger=shared_ledger, batch_size=6), ROWS)
    assert plugin.sent == ROWS[:2]


def test_a_worker_that_lost_its_lock_lets_its_turn_pass(machine, shared_ledger, monkeypatch):
    def sleep(pacer, seconds):
        if seconds == 99:
            cut_off(shared_ledger)

    outbox = Outbox()
    monkeypatch.setattr(Budget, "book", lambda *_: 99 if outbox.batches else 0)
    monkeypatch.setattr(Pacer, "sleep", sleep)
    with fails("cannot be used"):
        machine.run(sink(outbox, ledger=shared_ledger, requests_per_second=100), ROWS)
    assert outbox.payloads == ROWS[:1]


@pytest.mark.parametrize("trouble", ["cut off", "no database", "in the query", "a bare @"])
def test_the_password_shows_nowhere(machine, shared_ledger, trouble, caplog, capfd):
    url = make_url(shared_ledger)
    url = url.set(password=url.password or "not-asked-for")
    missing = url.set(database="missing")
    given = {
        "cut off": url,
        "no database": missing,
        "in the query": missing._replace(password=None, query={"password": url.password}),
        "a bare @": url.set(password=f"half@{url.password}"),
    }[trouble].render_as_string(hide_password=False)
    if trouble == "a bare @":
        given = given.replace("%40", "@")
    destination = sink(Outbox(cutting(shared_ledger, on=2)), ledger=given)
    with fails(error=ConfigError if trouble == "a bare @" else Fatal) as failure:
        machine.run(destination, ROWS)
    pipeline = failure.value.pipeline
    shown = [*traceback.format_exception(failure.value), caplog.text, *capfd.readouterr()]
    shown += [repr(destination), repr(destination.setup(pipeline)), trace_text(pipeline)]
    shown += [p.read_text("latin-1") for p in machine.root.rglob("*") if p.is_file()]
    assert not [text for text in shown if url.password in text]
