"""Which table a load goes to, and which fields it finds or makes there."""

import dlt
import pytest

import dlt_sinks_airtable as plugin
from dlt_sinks import Column, ConfigError, Fatal, Work, sink
from dlt_sinks.testing import Drop, FailAfterCommit
from tests.airtable.support import LINE, MARKERS, changed, items


def test_a_table_is_found_by_name_id_or_link(site, hooks):
    id_ = site.existing({"id": LINE}, "Line Items")
    link = f"https://airtable.com/{site.base}/{id_}/viw00000000000000?blocks=hide"
    for options in [
        {"name": "line_items"},
        {"table": "LINE ITEMS"},
        {"table": id_},
        {"table": link, "base": link},
    ]:
        assert plugin.address(hooks.prepare(["id"], **options)) == f"{site.base}/{id_}"
    # Every link from a browser names some table, so the one in `base` chooses nothing.
    assert plugin.address(hooks.prepare(["id"], base=link)) is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "https://airtable.com/shr00000000000000"}, "holds no base id"),
        ({"base": "app00000000000000"}, "does not exist.*schema.bases:read"),
        ({"table": "tbl00000000000000"}, "no table tbl0.*A B, a_b"),
        ({"name": "ab"}, "'A B' or 'a_b'.*`table`"),
    ],
)
def test_a_place_in_doubt_is_an_error(site, hooks, options, words):
    for name in ("A B", "a_b"):
        site.existing({"id": LINE}, name)
    with pytest.raises(ConfigError, match=words):
        hooks.prepare(["id"], **options)


def test_a_renamed_table_is_followed_until_another_is_asked_for(site, airtable):
    site.sync(items(1))
    airtable.rename_table(site.base, "items", "Stock")
    assert changed(site.sync(items(1, 2))) == {"created": 1}
    assert changed(site.sync(items(1), table="Fresh")) == {"created": 1}
    assert list(airtable.tables(site.base)) == ["Stock", "Fresh"]
    assert site.rows("Stock") == items(1, 2)


def test_tables_of_one_load_go_to_their_own_places_or_share_a_new_one(site, machine):
    resources = [dlt.resource(items(1, name=n), name=n, primary_key="id") for n in "abc"]
    shared = {name: {"table": "Both"} for name in "ab"}
    machine.pipeline(sink("airtable", **site.options, tables=shared)).run(resources)
    assert site.rows("Both", by="name") == items(1, name="a") + items(1, name="b")
    assert site.rows("c") == items(1, name="c")


@pytest.mark.parametrize(
    ("columns", "key", "primary"),
    [
        (["id", "title", "name"], ("id",), "name"),
        (["note", Column("id", "ID", "bigint")], ("id",), "ID"),
        (["a", "b"], ("a", "b"), "Key"),
        (["note"], ("id",), "Key"),
        ([Column("n", "n", "bigint"), "note"], (), "note"),
        ([Column("on", "on", "bool")], (), "Key"),
    ],
)
def test_a_new_table_has_a_readable_primary_field(site, hooks, columns, key, primary):
    hooks.ready(columns, key=key)
    assert next(iter(site.fields().items())) == (primary, LINE)


def test_a_composite_key_labels_its_record(site):
    site.sync([{"a": "x", "b": 1}], key=["a", "b"])
    assert site.rows(by="Key") == [{"Key": "x, 1", "a": "x", "b": "1"}]


def test_columns_find_their_fields_and_the_rest_are_left_alone(site):
    theirs = {"Name": LINE, "ID": "number", "Unit Price": "currency", "Made At": "createdTime"}
    site.existing(theirs)
    site.sync([{"id": 1, "unit_price": 2.5, "made_at": "by hand"}])
    assert site.fields() == theirs | {"made_at": "multilineText"}
    (row,) = site.rows(by="ID")
    assert (row["Name"], row["Unit Price"], row["made_at"]) == ("", 2.5, "by hand")


@pytest.mark.parametrize(
    ("fields", "columns", "words"),
    [
        ({"Total": "formula"}, ["total"], "'Total' is of the type formula.*`fields`"),
        ({"N": "autoNumber"}, ["N"], "'N' is of the type autoNumber"),
        ({"A B": LINE, "a_b": LINE}, ["ab"], "'A B' or 'a_b'"),
        ({"A B": LINE}, ["ab", "a_b"], "both 'ab' and 'a_b'"),
        ({}, ["x", "X"], "'x' is taken"),
        ({}, ["_sync_hash"], "a marker"),
        ({"_Sync_Key": "number"}, [], "'_Sync_Key' is of the type number"),
        ({}, [f"c{n}" for n in range(498)], "501 fields"),
    ],
)
def test_a_column_with_no_safe_field_is_an_error(site, hooks, fields, columns, words):
    site.existing({"id": LINE, **fields})
    with pytest.raises(ConfigError, match=words):
        hooks.prepare(columns)


def test_a_field_that_was_deleted_is_made_and_filled_again(site, airtable):
    rows = [{"id": "1", "note": "kept"}]
    site.sync(rows)
    airtable.delete_field(site.base, "items", "note")
    assert changed(site.sync(rows)) == {"updated": 1}
    assert site.rows() == rows


@pytest.mark.parametrize("fault", [Drop(), FailAfterCommit(503)])
def test_a_table_whose_creation_went_unanswered_is_made_once(site, airtable, fault):
    airtable.fail(fault, when=lambda request: request.is_write)
    site.sync(items(1))
    assert list(airtable.tables(site.base)) == ["items"]
    assert site.rows() == items(1)


@pytest.mark.parametrize("exists", [False, True])
def test_the_preview_of_a_run_is_what_it_then_does(site, airtable, hooks, exists):
    if exists:
        site.existing({"id": LINE})
    target = hooks.prepare(["id", "name"])
    work = Work(table=target.table, target=target, creates=25, updates=0, deletes=0, batch_size=10)
    announced = plugin.new_fields(target)
    remarks = " ".join(plugin.check(hooks.client, target))
    assert "data.records:write" in remarks
    assert "schema.bases:write" in remarks
    assert airtable.writes == []

    report = site.sync(items(*range(25)))
    # Less the reads: of the schema, and for people's records.
    assert plugin.estimate(work) == report.requests - 1 - exists
    assert announced == ["name", *([] if exists else ["id"]), *MARKERS]
    assert set(announced) <= set(airtable.fields(site.base, "items"))


def test_check_says_which_scope_to_add(site, airtable, hooks):
    site.existing({"id": LINE})
    airtable.scopes.remove("data.records:read")
    with pytest.raises(Fatal, match=r"airtable\.com/create/tokens.*data\.records:read"):
        plugin.check(hooks.client, hooks.prepare(["id"]))
