"""The example, as its docstring configures it, on a local SQL copy of some Rfam families."""

import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.data import rfam

EXAMPLE = Path(__file__).parents[2] / "examples" / "rfam_to_notion.py"


def test_the_family_table_lands_and_then_only_its_changes(site, notion, machine, monkeypatch):
    families = [(row["id"], row["name"], row["pretty_name"]) for row in rfam("families")[::20]]
    site.existing({"Accession": "title", "ID": "rich_text", "Description": "rich_text"})
    path = machine.root / "rfam.db"
    monkeypatch.setenv("SOURCES__SQL_DATABASE__CREDENTIALS", f"sqlite:///{path}")
    for name, value in site.options.items():
        monkeypatch.setenv(f"DESTINATION__NOTION__{name.upper()}", str(value))

    with closing(sqlite3.connect(path, isolation_level=None)) as sql:
        sql.execute("CREATE TABLE family (rfam_acc TEXT, rfam_id TEXT, description TEXT, n INT)")
        sql.executemany("INSERT INTO family VALUES (?, ?, ?, 0)", families)
        runpy.run_path(str(EXAMPLE))
        assert [tuple(row.values()) for row in site.rows(by="Accession")] == sorted(families)

        sql.execute("UPDATE family SET n = 1")
        sql.execute("UPDATE family SET description = 'Revised' WHERE rfam_acc = 'RF00001'")
        notion.reset_log()
        runpy.run_path(str(EXAMPLE))
    assert len(notion.writes) == 1
    assert site.rows(by="Accession")[0]["Description"] == "Revised"
