"""The examples on the sink's page run as they stand."""

from tests.support.docs import configure, run_examples


def test_every_example_runs(site, notion, monkeypatch):
    configure(monkeypatch, "notion", site.options)
    run_examples("sinks/notion")
    databases = notion.databases(site.page)
    assert len(notion.rows(databases["tasks"])) == 2
    assert notion.body(*notion.pages(databases["guides"]))[0] == "heading_1: Restoring a backup"
