"""The examples on the sink's page run as they stand."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "sinks" / "notion.md"


def test_every_example_runs(site, notion, monkeypatch):
    for name, value in site.options.items():
        monkeypatch.setenv(f"DESTINATION__NOTION__{name.upper()}", str(value))
    for code in re.findall(r"^```python\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.M):
        exec(code, {})
    databases = notion.databases(site.page)
    assert len(notion.rows(databases["tasks"])) == 2
    assert notion.body(*notion.pages(databases["guides"]))[0] == "heading_1: Restoring a backup"
