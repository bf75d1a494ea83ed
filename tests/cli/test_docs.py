"""The examples run as they stand."""

from typer.testing import CliRunner

from tests.cli.support import names
from tests.support.docs import run_examples


def test_the_guide(site):
    run_examples("guides/operations")
    assert names(site, "services") == ["checkout", "search"]


def test_the_reference(site):
    assert CliRunner().invoke(run_examples("plugins/commands")["app"], []).exit_code == 0
    assert len(site.records("squares")) == 3


def test_the_page_on_files(site):
    run_examples("files")
    assert [site.rows("prices")["1"][name] for name in ("price", "since")] == [1200, "2024-04-03"]
