"""The examples run as they stand."""

import re
from pathlib import Path

from typer.testing import CliRunner

from tests.cli.support import names

DOCS = Path(__file__).parents[2] / "docs"


def run_page(name):
    scope = {}
    for code in re.findall(r"^```python\n(.*?)^```", (DOCS / name).read_text("utf-8"), re.S | re.M):
        exec(code, scope)
    return scope


def test_the_guide(site):
    run_page("operations.md")
    assert names(site, "services") == ["checkout", "search"]


def test_the_reference(site):
    assert CliRunner().invoke(run_page("commands.md")["app"], []).exit_code == 0
    assert len(site.records("squares")) == 3
