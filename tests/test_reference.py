"""The reference pages: their examples run, and they name every option, command and flag."""

import dataclasses
import re
import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import typer
import yaml

from dlt_sinks import Description, Report, sink
from dlt_sinks._cli import app
from dlt_sinks.model import GUARANTEES
from dlt_sinks.options import SharedOptions, check_option
from dlt_sinks.reports import TablePlan
from tests.cli.support import Cli, names
from tests.support import services
from tests.support.docs import ROOT, run_examples
from tests.support.pages import assert_shown, commands


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text("utf-8")


def block(page, start):
    """The body of the page's first block whose fence ends with `start`."""
    return re.search(rf"(?ms)^```{re.escape(start)}\n(.*?)^```", text_of(page))[1]


def test_each_shared_option_has_a_valid_example():
    first_cells = re.findall(r"(?m)^\| (`\w+: .*?`) \|", text_of("options"))
    examples = [one for cell in first_cells for one in re.findall(r"`(.*?)`", cell)]
    shown = [pair for one in examples for pair in yaml.safe_load(one).items()]
    assert {name for name, _ in shown} == set(SharedOptions.__annotations__)
    for name, value in shown:
        check_option(name, value, Description())


def test_each_command_and_flag_is_on_the_page():
    page, missing = text_of("commands"), []
    left = list(typer.main.get_command(app).commands.items())
    for name, command in left:
        left += [(f"{name} {n}", one) for n, one in getattr(command, "commands", {}).items()]
        flags = [f for one in command.params for f in (*one.opts, *one.secondary_opts)]
        words = [f"`{name}", *(flag for flag in flags if flag.startswith("--"))]
        missing += [word for word in words if not re.search(rf"{word}(?![\w-])", page)]
    assert missing == []


def test_each_count_and_guarantee_is_explained():
    pages = text_of("guarantees") + text_of("guides/operations")
    fields = {one.name for kind in (Report, TablePlan) for one in dataclasses.fields(kind)}
    assert [name for name in {*fields, *GUARANTEES} if f"`{name}`" not in pages] == []


def test_the_first_example_of_options(monkeypatch):
    [output] = commands("options", monkeypatch)
    assert_shown("options", output)
    assert "'Order': 8" not in output


@pytest.mark.parametrize(
    ("mode", "key", "ids"),
    [
        ("merge", "id", "123"),
        ("replace", "id", "23"),
        ("append", None, "1223"),
        ("append", "id", "123"),
    ],
)
@pytest.mark.slow
def test_the_table_of_modes(machine, mode, key, ids):
    with services.running("airtable") as airtable:
        for loaded in ("12", "23"):
            machine.run(airtable.sink(table="t"), [{"id": id_} for id_ in loaded], mode, key)
        assert sorted(row["id"] for row in airtable.records("t").values()) == list(ids)


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, {"1": "pro"}),
        ({"owns": "matched"}, {}),
        ({"on_delete": "keep"}, {"1": "pro", "2": "pro"}),
        ({"on_delete": "clear"}, {"1": "", "2": ""}),
    ],
)
@pytest.mark.slow
def test_what_happens_when_a_row_leaves(machine, options, left):
    with services.running("airtable") as airtable:
        airtable.add_table("t", id="text", plan="text")
        airtable.add("t", id="1")
        destination = sink("airtable", **airtable.options, **options, table="t")
        for loaded in ("123", "3"):
            rows = [{"id": id_, "plan": "pro"} for id_ in loaded]
            machine.run(destination, rows, "replace", "id")
        plans = {id_: row["plan"] for id_, row in airtable.rows("t").items()}
        assert plans == left | {"3": "pro"}


@pytest.mark.slow
def test_the_commands_of_operations(monkeypatch):
    with services.running("notion") as notion:
        Cli(monkeypatch).configure(notion)
        steps = commands("guides/operations", monkeypatch)
        held = [(output, names(notion, "services")) for output in steps]
    assert [rows for _, rows in held[:4]] == [[], [], ["checkout"], ["checkout", "search"]]
    (log, _), (verified, _) = held[-2:]
    assert "search" in log and "checkout" not in log
    assert "2 records checked, 0 drifted" in verified


def test_the_ledgers_example_and_its_views(monkeypatch):
    monkeypatch.setenv("LEDGER_URL", f"sqlite:///{Path('shared.db').resolve()}")
    Path("accounts.csv").write_text("id,name\n1,Acme\n")
    sync = "syncs:\n  accounts: {source: accounts.csv, key: id, to: print}\n"
    Path("syncs.yml").write_text(block("ledger", "yaml") + sync)
    Cli(monkeypatch)("sync")
    with closing(sqlite3.connect("shared.db")) as ledger:
        assert ledger.execute(block("ledger", "sql")).fetchall() == []
        for view, cell in re.findall(r"(?m)^\| `(dlt_sinks_\w+)` \|(.*)", text_of("ledger")):
            columns = ledger.execute(f"select * from {view}").description
            assert re.findall(r"`(\w+)`", cell) == [column[0] for column in columns]
        assert ledger.execute("select stream from dlt_sinks_runs").fetchall() == [("accounts",)]
        [(version,)] = ledger.execute("select version from dlt_sinks_format")
    assert f"ledger format {version}." in text_of("ledger")


@pytest.mark.slow
def test_the_test_of_a_projects_file(tmp_path, monkeypatch, machine):
    for kind, name in [("csv", "tasks.csv"), ("yaml", "syncs.yml"), ("python", "test_syncs.py")]:
        Path(name).write_text(block("guides/testing", f'{kind} title="{name}"'))
    before, own = set(machine.root.rglob("*")), tmp_path / "own"
    own.mkdir()
    runpy.run_path("test_syncs.py")["test_the_tasks_arrive"](own, monkeypatch)
    assert set(machine.root.rglob("*")) == before


@pytest.mark.parametrize("name", ["rerun_writes_nothing", "lost_response_doubles_nothing"])
def test_the_tests_of_a_pipeline(tmp_path, name):
    run_examples("guides/testing")[f"test_a_{name}"](tmp_path)
