"""A ledger that is lost, stale or new, beside a topic that has messages."""

import dlt
import pytest
from confluent_kafka import Producer

from dlt_sinks import LoadDiscarded, baseline, report
from tests.kafka.test_messages import ROW
from tests.support.machine import fails
from tests.support.plugins import numbered


def live(feed):
    return {key: row for key, row in dict(feed.pairs()).items() if row}


def counts(done):
    return done.created, done.updated, done.deleted, done.unchanged


def expire(feed, table="items"):
    """Deleting the receipt's group is what its expiry does."""
    group = f"dlt-sinks/{feed.topic}/sync/{table}"
    feed.admin.delete_consumer_groups([group])[group].result()


def test_resync_sends_only_what_differs_and_deletes_what_is_gone(feed):
    def rows(*ids):
        return [{**ROW, "id": id_} for id_ in ids]

    feed.create(partitions=3)
    feed.sync(rows(1, 2, 3, 4, 5), "replace")
    feed.sync(rows(1, 2, 3, 4), "replace")
    feed.machine.wipe()
    now = [*rows(1, 6), {**ROW, "id": 2, "text": "new"}, *rows(3)]
    with fails("lost or stale", "resync=True"):
        feed.sync(now, "replace")
    assert len(feed.messages()) == 6
    assert counts(feed.sync(now, "replace", resync=True)) == (1, 1, 1, 2)
    assert (sorted(live(feed)), len(feed.messages())) == (["1", "2", "3", "6"], 9)


@pytest.mark.slow
@pytest.mark.parametrize("transactions", [True, False])
def test_a_topic_that_the_ledger_never_saw_stops_the_run(feed, transactions):
    feed.options["transactions"] = transactions
    feed.sync(numbered(*range(30)), "replace")
    feed.machine.wipe()
    if transactions:
        expire(feed)
    with fails("does not know", "resync=True"):
        feed.sync(numbered(1), "replace")
    with fails("29 of 30", "allow_shrink", error=LoadDiscarded):
        feed.sync(numbered(1), "replace", resync=True)
    assert len(feed.messages()) == 30
    assert counts(feed.sync(numbered(1), "replace", allow_shrink=True)) == (0, 0, 29, 1)
    assert live(feed) == {"1": numbered(1)[0]}


@pytest.mark.slow
def test_a_renamed_pipeline_stops_and_each_advice_works(feed):
    def run(name, *ids, **options):
        pipeline = feed.machine.pipeline(feed.sink(**options), name)
        whole = {"write_disposition": "replace", "primary_key": "id"}
        pipeline.run(numbered(*ids), table_name="items", **whole)

    run("first", 1)
    with fails("stream='first'", "stream='second'"):
        run("second", 1, 2)
    run("second", 1, 2, stream="first")
    feed.machine.wipe()
    with fails("renamed", "stream=", "resync=True"):
        run("third", 1, 2, 3)
    run("fourth", 1, 3, resync=True)
    run("beside", 4, stream="beside")
    run("beside", 4, stream="beside", resync=True)
    assert feed.rows() == [*numbered(1, 2, 3), None, *numbered(4)]


@pytest.mark.slow
@pytest.mark.parametrize("has_expired", [False, True])
def test_a_ledger_from_a_backup_is_put_right(feed, has_expired):
    feed.sync(numbered(1, 2, 3), "replace")
    with feed.machine.ledger_rolled_back():
        feed.sync([*numbered(1, value="paid"), *numbered(3, 4)], "replace")
    if has_expired:
        expire(feed)
    with fails("resync=True"):
        feed.sync(numbered(1, 2, 3), "replace")
    assert counts(feed.sync(numbered(1, 2, 3), "replace", resync=True)) == (1, 1, 1, 1)
    assert live(feed) == {str(row["id"]): row for row in numbered(1, 2, 3)}


@pytest.mark.slow
def test_after_a_receipt_has_expired_the_topic_vouches_for_the_ledger(feed):
    feed.sync(numbered(1, 2))
    with feed.machine.ledger_rolled_back():
        feed.sync(numbered(1, value="paid"))
    expire(feed)
    assert counts(feed.sync(numbered(1, 2))) == (0, 1, 0, 1)
    assert feed.rows()[2:] == [*numbered(1, value="paid"), *numbered(1)]


@pytest.mark.slow
def test_a_baseline_starts_from_now_on_a_topic_that_has_messages(feed):
    feed.sync(numbered(1), transactions=False)
    feed.machine.wipe()
    pipeline = feed.machine.pipeline(feed.sink())
    baseline(pipeline, numbered(1, 2), table_name="items", primary_key="id")
    feed.sync(numbered(1, 2, 3), "append")
    assert feed.rows() == numbered(1, 3)


def every_kind(last):
    rows = [{"id": n, "day": n // 2, "value": "v"} for n in range(last + 1)]

    def table(name, data, cursor=False, **hints):
        incremental = dlt.sources.incremental("day") if cursor else None
        return dlt.resource(list(data), name=name, incremental=incremental, **hints)

    versions = [{**row, "id": row["id"] % 2, "day": row["id"]} for row in rows]
    scd2 = {"disposition": "merge", "strategy": "scd2"}
    return [
        table("versions", versions, cursor=True, primary_key="id"),
        table("keyless", rows, cursor=True),
        table("copies", [{"day": row["day"]} for row in rows], write_disposition="replace"),
        table(
            "days", rows[last % 2 :], write_disposition="merge", primary_key="id", merge_key="day"
        ),
        table("history", rows[last % 2 :], write_disposition=scd2),
    ]


@pytest.mark.slow
def test_every_kind_of_table_gets_what_it_would_have_with_its_ledger(feed):
    tables = {one.name: {"topic": f"{feed.topic}-{one.name}"} for one in every_kind(0)}
    tables["keyless"]["fields"] = {"id": "ID"}
    tables["history"]["fields"] = {"id": "ID"}

    def run(last, **options):
        pipeline = feed.machine.pipeline(feed.sink(tables=tables, **options))
        pipeline.run(every_kind(last))
        return {name: counts(one) for name, one in report(pipeline).tables.items()}

    run(4)
    feed.machine.wipe()
    assert run(5, resync=True) == {
        "versions": (1, 0, 0, 5),
        "keyless": (1, 0, 0, 5),
        "copies": (1, 0, 0, 5),
        "days": (1, 0, 1, 4),
        "history": (1, 1, 0, 4),
    }
    feed.topic += "-history"
    first, *_, retired = [row for row in feed.rows() if row["ID"] == 0]
    assert retired.pop("_dlt_valid_to") and first == retired | {"_dlt_valid_to": None}


@pytest.mark.slow
def test_tables_that_share_a_topic_leave_each_other_alone(feed):
    def run(names, **options):
        tables = [dlt.resource(numbered(f"{name}1"), name=name) for name in names]
        feed.machine.run(feed.sink(**options), tables, "replace", "id", table=None)

    feed.create()
    run("a")
    run("ab")
    feed.machine.wipe()
    run("ab", resync=True)
    assert feed.rows() == numbered("a1", "b1")


@pytest.mark.slow
def test_messages_of_other_programs_are_replaced_or_passed_over(feed):
    feed.create()
    producer = Producer({"bootstrap.servers": feed.servers})
    others = [(b"1", b"\xff"), (b"2", b"[" * 9999), (b"\xff", b"{}"), (b"\0", b"1"), (None, b"x")]
    for key, value in others:
        producer.produce(feed.topic, value, key)
    producer.flush()
    assert counts(feed.sync(numbered(1), "replace", resync=True)) == (0, 1, 1, 0)
    sent = [(message.key(), message.value()) for message in feed.messages()[len(others) :]]
    assert sent == [(b"1", b'{"id":1,"value":"v"}'), (b"2", None)]


@pytest.mark.slow
def test_resync_keeps_what_the_ledger_knows_of_rows_that_had_fewer_columns(feed, machine):
    def run(ids, more, **options):
        rows = dlt.resource([{"id": n, "at": n, **more} for n in ids], name="items")
        rows.apply_hints(incremental=dlt.sources.incremental("at"))
        machine.run(feed.sink(**options), rows, "append", "id")

    run([1, 2, 3], {}, where="id > 1")
    run([1, 2, 3, 4], {"tier": "gold"}, where="id > 1")
    run([4, 5], {"tier": "gold"}, where="id > 1", resync=True)
    run([1, 2, 3, 4, 5], {"tier": "gold"})
    assert sorted(row["id"] for row in feed.rows()) == [1, 2, 3, 4, 5]
