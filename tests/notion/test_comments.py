"""A comment is people's work, although it edits nothing."""

from contextlib import closing

import dlt
import pytest
from notion_client import Client

from dlt_sinks import check, undo, verify
from dlt_sinks.testing import Refuse
from tests.notion.support import document, is_create, items
from tests.notion.test_people import Held
from tests.support.machine import fails


def pipeline(site):
    return dlt.pipeline("sync", destination=site.sink())


@pytest.mark.parametrize("on_block", [False, True])
def test_undo_leaves_a_new_page_with_a_comment(site, notion, on_block):
    site.options["body"] = "text"
    site.sync([document("- a\n  - b"), document("- c\n  - d", "2")])
    page = site.page_of("1")
    notion.add_comment(notion.blocks(page)[0]["children"][0]["id"] if on_block else page, "Why?")
    [left] = undo(pipeline(site)).left
    assert "someone has added to it" in left.reason
    assert list(notion.pages(site.database)) == [page]


def test_a_repair_removes_only_the_copy_with_no_comment(site, notion):
    site.sync(items(1))
    page = site.page_of("1")
    discussed, _ = notion.duplicate_row(page), notion.duplicate_row(page)
    notion.add_comment(discussed, "Is this the right one?")
    verify(pipeline(site), repair=True)
    assert set(notion.pages(site.database)) == {page, discussed}


def test_a_double_of_ours_with_a_comment_is_reported_and_kept(site, notion):
    notion.fail(held := Held(), when=is_create)
    site.sync(items(1))
    page, double = site.page_of("1"), notion.apply(held.request).body["id"]
    notion.add_comment(double, "On it")
    assert site.sync(items(1)).tables["items"].doubles == [double]
    assert set(notion.pages(site.database)) == {page, double}


def test_a_table_with_no_key_stops_before_it_replaces_a_page_with_a_comment(site, notion):
    site.sync(items(1), "replace", key=None)
    notion.add_comment(site.page_of("1"), "Mine")
    with fails("People have added"):
        site.sync(items(1, name="new"), "replace", key=None)
    assert site.rows() == items(1)


def test_a_block_with_a_comment_stays_without_its_text(site, notion):
    site.options["body"] = "text"
    site.sync([document("one\n\ntwo\n\nthree\n\n| a |\n|---|\n| b |\n| c |")])
    _, two, _, table = notion.blocks(site.page_of("1"))
    for block in (two, table["children"][2]):
        notion.add_comment(block["id"], "Wrong")
    site.sync([document("one\n\n| a |\n|---|")])
    assert site.body() == [
        *("paragraph: one", "paragraph", "table", "  table_row: a", "  table_row")
    ]
    assert notion.blocks(site.page_of("1"))[1]["id"] == two["id"]


def test_without_the_capability_undo_leaves_pages_and_its_advice_works(site, notion, caplog):
    notion.reads_comments = False
    site.sync(items(1, 2))
    assert "tick Read comments" in str(check(site.sink()))
    caplog.clear()
    assert len(undo(pipeline(site)).left) == 2
    assert (site.rows(), caplog.text.count("tick Read comments")) == (items(1, 2), 1)
    notion.reads_comments = True
    assert undo(pipeline(site)).deleted == 2


def test_without_the_capability_rows_and_bodies_still_sync(site, notion):
    notion.reads_comments, site.options["body"] = False, "text"
    site.sync([document("old")], "replace", key=None)
    site.sync([document("one\n\ntwo")], "replace", key=None)
    site.sync([document("one")], "replace")
    assert site.body() == ["paragraph: one"]


def test_an_outage_is_not_taken_for_no_comments(site, notion):
    site.sync(items(1))
    notion.fail(Refuse(503), when=lambda request: request.path == "/v1/comments")
    notion.add_comment(site.page_of("1"), "Why?")
    assert undo(pipeline(site)).deleted == 0


def test_undo_leaves_a_new_page_to_which_someone_gave_an_icon(site, notion):
    site.sync(items(1, 2))
    with closing(Client(auth=notion.token, base_url=notion.url)) as client:
        client.pages.update(site.page_of("1"), icon={"type": "emoji", "emoji": "🔥"})
    undo(pipeline(site))
    assert site.rows() == items(1)


def test_the_default_status_is_nobodys_work(site, notion):
    database = site.existing({"name": "title", "Stage": "status"})
    site.sync(items(1, 2))
    notion.edit_row(page := site.page_of("1"), {"Stage": "Done"})
    undo(pipeline(site))
    assert list(notion.pages(database)) == [page]
