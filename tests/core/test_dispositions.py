"""dlt's dispositions, on a sink that can be asked and on one that cannot."""

from collections import Counter

import dlt
import pytest

from dlt_sinks import LoadDiscarded, RowsRejected, hookimpl, sink
from tests.support.machine import fails
from tests.support.plugins import Outbox, Store, numbered
from tests.support.releases import needs_dlt_1_31


def merge(strategy, **more):
    return {"disposition": "merge", "strategy": strategy, **more}


def held(store):
    return sorted((row["id"], row["value"]) for row in store.rows)


@pytest.fixture
def store():
    return Store()


def test_append_without_a_key_delivers_every_row_of_every_load_in_order(machine):
    outbox = Outbox(batch_size=2)
    rows = numbered(3, 1, 1, 2)
    for _ in range(2):
        assert machine.run(sink(outbox), rows).created == 4
    assert outbox.payloads == rows * 2
    assert len({change.delivery_id for change in outbox.changes}) == 8


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_append_with_a_key_skips_only_what_was_last_delivered(machine, store, lose_ledger):
    for values, created in [
        ("a", 1),
        ("a", 0),
        ("b", 1),
        ("a", 1),
        ("cd", 2),
        ("cd", 0),
        ("dd", 2),
    ]:
        if lose_ledger:
            machine.wipe()
        rows = [{"id": 1, "value": value} for value in values]
        assert machine.run(sink(store), rows, "append", "id").created == created
    assert [row["value"] for row in store.rows] == list("abacddd")
    assert [change.sync_key[-2:] for change in store.records.values()] == [
        f"/{n}" for n in range(7)
    ]


def test_a_new_mapping_updates_appended_records_in_place(machine, store):
    machine.run(sink(store), numbered(1, 2), "append", "id")
    done = machine.run(sink(store, fields={"value": "Text"}), numbered(1, 2), "append", "id")
    assert (done.created, done.updated) == (0, 2)
    assert store.rows == [{"Text": "v"}] * 2


def test_merge_writes_only_new_and_changed_rows(machine):
    outbox = Outbox()
    machine.run(sink(outbox), numbered(1, 2), "merge", "id")
    first = {change.key["id"]: change.idempotency_key for change in outbox.changes}
    outbox.take()
    done = machine.run(sink(outbox), numbered(1) + numbered(2, 3, value="new"), "merge", "id")
    assert outbox.changes[0].idempotency_key == first[2]
    assert outbox.take() == [
        ("update", {"id": 2, "value": "new"}),
        ("create", {"id": 3, "value": "new"}),
    ]
    assert (done.created, done.updated, done.unchanged) == (1, 1, 1)


def test_the_last_row_of_a_key_wins_a_merge(machine, store):
    done = machine.run(sink(store), numbered(1, value="a") + numbered(1, value="b"), "merge", "id")
    assert held(store) == [(1, "b")]
    assert done.collapsed == 1
    assert "1 row was skipped" in str(done)


@pytest.mark.parametrize(("order", "winner"), [("desc", "high"), ("asc", "low")])
def test_dedup_sort_picks_the_winner_with_nulls_last(machine, store, order, winner):
    rows = [{"id": 1, "value": v, "at": at} for v, at in [("high", 10), ("low", 9), ("none", None)]]
    machine.run(sink(store), rows, "merge", "id", columns={"at": {"dedup_sort": order}})
    assert held(store) == [(1, winner)]


@pytest.mark.parametrize(("keep", "delete"), [(False, True), (None, ""), (None, "2024-01-01")])
def test_hard_delete(machine, store, keep, delete):
    hints = {"gone": {"hard_delete": True}}
    machine.run(sink(store), numbered(1, 2), "merge", "id", columns=hints)
    rows = [
        {"id": 1, "gone": delete},
        {"id": 2, "value": "v", "gone": keep},
        {"id": 3, "gone": delete},
    ]
    assert machine.run(sink(store), rows, "merge", "id", columns=hints).deleted == 1
    assert held(store) == [(2, "v")]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("upsert", [(1, "v"), (2, "new"), (3, "new")]),
        ("insert-only", [(1, "v"), (2, "v"), (3, "new")]),
        pytest.param("cdc", [(2, "new"), (3, "new")], marks=needs_dlt_1_31),
    ],
)
def test_merge_strategies_keep_their_meaning(machine, store, strategy, expected):
    machine.run(sink(store), numbered(1, 2), merge(strategy), "id")
    machine.run(sink(store), numbered(2, 3, value="new"), merge(strategy), "id")
    assert held(store) == expected


@pytest.mark.parametrize(
    ("word", "disposition", "key"),
    [
        pytest.param(
            "source_filter", merge("upsert", source_filter="id > 1"), "id", marks=needs_dlt_1_31
        ),
        ("'upsert' needs a key", merge("upsert"), None),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_blocks_nothing(
    machine, store, word, disposition, key
):
    with fails(word, "items", error=LoadDiscarded):
        machine.run(sink(store), numbered(1, 2), disposition, key)
    assert store.rows == []
    assert machine.run(sink(store), numbered(3), "merge", "id").created == 1


def test_a_merge_on_a_new_key_finds_the_appended_rows_or_stops(machine, store):
    machine.run(sink(store), numbered(1, 2))
    with fails("the key was none and is now id", "replace"):
        machine.run(sink(store), numbered(1, 2, value="changed"), "merge", "id")
    assert machine.run(sink(store), numbered(1, 2), "merge", "id").created == 0
    assert machine.run(sink(store), numbered(1, 2), "merge", "id").unchanged == 2
    assert held(store) == [(1, "v"), (2, "v")]


def test_replace_writes_the_difference_and_deletes_last(machine):
    outbox = Outbox()
    machine.run(sink(outbox), numbered(1, 2, 3), "replace", "id")
    outbox.take()
    machine.run(sink(outbox), numbered(2) + numbered(3, 4, value="new"), "replace", "id")
    assert outbox.take() == [
        ("update", {"id": 3, "value": "new"}),
        ("create", {"id": 4, "value": "new"}),
        ("delete", {"id": 1}),
    ]


def test_replace_without_a_key_counts_equal_rows(machine, store):
    machine.run(sink(store), numbered(1, 1, 1, 2), "replace")
    machine.wipe()
    done = machine.run(sink(store), numbered(2, 1, 2), "replace")
    assert (done.created, done.deleted, done.unchanged) == (1, 2, 2)
    assert Counter(row["id"] for row in store.rows) == {1: 1, 2: 2}


def test_replace_rejects_different_rows_under_one_key_and_keeps_their_record(machine, store):
    machine.run(sink(store), numbered(1, 2), "replace", "id")
    rows = numbered(1, value="a") + numbered(1, value="b") + numbered(2, value="c")
    with fails("id='1'", "different rows under this key", error=RowsRejected):
        machine.run(sink(store), rows, "replace", "id")
    assert held(store) == [(1, "v"), (2, "c")]


def test_an_empty_replace_empties_a_small_table(machine, store):
    machine.run(sink(store), numbered(1, 2), "replace", "id")
    done = machine.run(sink(store), [], "replace", "id")
    assert (done.deleted, done.tables["items"].disposition, store.rows) == (2, "replace", [])


@pytest.mark.parametrize("refresh", ["drop_data", "drop_resources", "drop_sources"])
@pytest.mark.parametrize("disposition", ["append", "merge"])
def test_refresh_acts_as_a_replace(machine, store, refresh, disposition):
    machine.run(sink(store), numbered(1, 2, 3), disposition, "id")
    rows = numbered(1) + numbered(2, value="new")
    done = machine.run(sink(store), rows, disposition, "id", refresh=refresh)
    assert (done.created, done.updated, done.deleted) == (0, 1, 1)
    assert held(store) == [(1, "v"), (2, "new")]


def test_a_refresh_that_brings_no_rows_empties_the_table(machine, store):
    destination = sink(store, fields={"id": "Id"})
    machine.run(destination, numbered(1, 2), "merge", "id")
    assert machine.run(destination, [], "merge", "id", refresh="drop_resources").deleted == 2


def test_the_shrink_guard_writes_nothing_and_blocks_nothing(machine, store):
    machine.run(sink(store), numbered(*range(30)), "replace", "id")
    with fails("delete 20 of 30", "allow_shrink", error=LoadDiscarded):
        machine.run(sink(store), numbered(*range(10), value="new"), "replace", "id")
    assert store.writes == 30
    assert not machine.is_pending()
    assert machine.run(sink(store), numbered(*range(15)), "replace", "id").deleted == 15
    machine.run(sink(store), numbered(*range(30)), "replace", "id")
    assert machine.run(sink(store, allow_shrink=True), [], "replace", "id").deleted == 30


def test_the_shrink_guard_loses_no_rows_of_the_other_tables(machine):
    outbox = Outbox(batch_size=100)

    def run(people, events):
        @dlt.resource(name="events")
        def new_events(cursor=dlt.sources.incremental("id")):  # noqa: B008
            yield numbered(*range(events))

        whole = dlt.resource(numbered(*range(people)), name="people", write_disposition="replace")
        machine.pipeline(sink(outbox)).run([new_events, whole])

    run(people=30, events=1)
    outbox.take()
    with fails("allow_shrink"):
        run(people=1, events=3)
    assert outbox.take() == []
    run(people=30, events=3)
    assert outbox.payloads == numbered(1, 2)


def test_on_delete_keep_leaves_the_record_and_finds_it_again(machine, store):
    destination = sink(store, on_delete="keep")
    machine.run(destination, numbered(*range(20)), "replace", "id")
    assert machine.run(destination, numbered(1), "replace", "id").deleted == 0
    assert machine.run(destination, numbered(2, value="new"), "replace", "id").updated == 1
    assert len(store.rows) == 20


@pytest.mark.parametrize(("disposition", "records"), [("merge", 2), ("replace", 2), ("append", 4)])
def test_skip_unchanged_false_sends_every_row_once(machine, store, disposition, records):
    for _ in range(2):
        machine.run(sink(store, skip_unchanged=False), numbered(1, 2), disposition, "id")
    assert (store.writes, len(store.rows)) == (4, records)
    assert machine.run(sink(store), numbered(1, 2), disposition, "id").unchanged == 2


def test_create_only_columns_are_sent_once(machine):
    outbox = Outbox()
    destination = sink(outbox, create_only="status")
    for value, status in [("a", "new"), ("a", "other"), ("b", "other")]:
        machine.run(destination, [{"id": 1, "value": value, "status": status}], "merge", "id")
    assert outbox.take() == [
        ("create", {"id": 1, "value": "a", "status": "new"}),
        ("update", {"id": 1, "value": "b"}),
    ]


def test_a_new_column_costs_a_write_only_where_it_has_a_value(machine, store):
    machine.run(sink(store), numbered(1, 2), "merge", "id")
    done = machine.run(
        sink(store), [*numbered(1), {"id": 2, "value": "v", "new": 5}], "merge", "id"
    )
    assert (done.updated, done.unchanged) == (1, 1)


def test_a_column_that_is_not_sent_costs_no_write(machine, store):
    for key, disposition in [("id", "merge"), (None, "replace")]:
        for fetched in (1, 2):
            rows = [{"id": 1, "fetched": fetched}]
            done = machine.run(
                sink(store, fields={"id": "Id"}), rows, disposition, key, disposition
            )
        assert done.unchanged == 1
    assert store.writes == 2


def test_a_key_is_the_same_as_number_or_text_and_its_parts_stay_apart(machine, store):
    machine.run(sink(store, key="id"), [{"id": 1}], "merge")
    machine.wipe()
    assert machine.run(sink(store, key="id"), [{"id": "1"}], "merge").created == 0
    pairs = [{"x": "a|b", "y": "c"}, {"x": "a", "y": "b|c"}]
    assert machine.run(sink(store), pairs, "merge", ["x", "y"], "pairs").created == 2
    machine.wipe()
    flipped = [{"y": row["y"], "x": row["x"]} for row in pairs]
    assert machine.run(sink(store), flipped, "merge", ["y", "x"], "pairs").unchanged == 2


def test_the_plugins_key_acts_as_the_primary_key(machine):
    class ByEmail(Store):
        @hookimpl
        def idempotency_key(self, row):
            return row["email"] and row["email"].lower()

    store = ByEmail()
    machine.run(sink(store), [{"email": "A@example.org"}, {"email": None}], "merge")
    machine.run(sink(store), [{"email": "a@example.org"}, {"email": None}], "merge")
    assert store.rows == [{"email": "a@example.org"}, {"email": None}, {"email": None}]


def test_a_row_that_map_row_drops_counts_as_absent(machine):
    class OnlyOpen(Store):
        @hookimpl
        def map_row(self, row):
            return row if row["value"] == "open" else None

    store = OnlyOpen()
    machine.run(sink(store), numbered(1, 2, value="open"), "replace", "id")
    machine.run(sink(store), numbered(1, value="open") + numbered(2, value="shut"), "replace", "id")
    assert held(store) == [(1, "open")]


def test_streams_and_tables_share_a_target_without_touching_each_other(machine, store):
    machine.run(sink(store), numbered(1, 2), "replace", "id")
    machine.run(sink(store, stream="other"), numbered(2), "replace", "id")
    machine.run(sink(store), numbered(3), "replace", "id", table="more")
    machine.wipe()
    assert machine.run(sink(store), numbered(1), "replace", "id").deleted == 1
    assert sorted(row["id"] for row in store.rows) == [1, 2, 3]


def test_a_renamed_pipeline_stops_and_names_the_old_stream(machine, store):
    machine.run(sink(store), numbered(1), "merge", "id")
    rows = dlt.resource(numbered(1), name="items", primary_key="id", write_disposition="merge")
    with fails("stream='sync'", "stream='renamed'"):
        machine.pipeline(sink(store), "renamed").run(rows)
    machine.pipeline(sink(store, stream="sync"), "renamed").run()
    assert store.writes == 1


def test_dev_mode_leaves_the_real_cursor(machine, store):
    def run(last, **arguments):
        @dlt.resource(primary_key="id")
        def items(cursor=dlt.sources.incremental("id")):  # noqa: B008
            starts.append(cursor.last_value)
            yield numbered(*range(last + 1))

        destination = sink(Store(), base_url="http://127.0.0.1/trial") if arguments else sink(store)
        machine.pipeline(destination, dataset_name="crm", **arguments).run(items)

    starts = []
    run(1)
    run(5, dev_mode=True)
    machine.wipe_working_dir()
    run(5)
    assert starts == [None, None, 1]
    assert store.writes == 6
