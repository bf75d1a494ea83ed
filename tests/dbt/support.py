"""The command, run on a copy of the artifacts against the emulator."""

import json
import shutil
from contextlib import contextmanager

from typer.testing import CliRunner

from dlt_sinks_notion.dbt.command import app
from tests.dbt.artifacts import TARGET
from tests.support.services import Notion

CUSTOMERS = "model.shop.customers"


class Catalog(Notion):
    def __init__(self, machine, notion):
        super().__init__(notion)
        self.folder = shutil.copytree(TARGET, machine.root / "target")

    def invoke(self, *flags):
        self.emulator.reset_log()
        settings = [f"--set={k}={v}" for k, v in self.options.items() if k != "target"]
        link = self.emulator.link(self.page)
        arguments = [str(self.folder), "--target", link, *settings, *flags]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    def sync(self, *flags):
        """Created, updated and deleted."""
        result = self.invoke("--json", *flags)
        assert result.exit_code == 0, result.output
        report = json.loads(result.stdout)
        assert report["unlinked"] == 0
        return report["created"], report["updated"], report["deleted"]

    def error(self, *flags):
        result = self.invoke(*flags)
        assert result.exit_code == 1 and "Traceback" not in result.output
        return result.stderr

    @contextmanager
    def editing(self, name="manifest", part="nodes"):
        path = self.folder / f"{name}.json"
        artifact = json.loads(path.read_text("utf-8"))
        yield artifact[part]
        path.write_text(json.dumps(artifact), "utf-8")

    @property
    def models(self):
        return self.rows("Models", by="Unique ID")

    def page_of(self, model):
        [page] = [id_ for id_, row in self.records("Models").items() if row["Unique ID"] == model]
        return page

    def needs(self, model):
        pages = self.records("Models")
        return sorted(pages[id_]["Unique ID"] for id_ in self.models[model]["Depends on"])

    def columns(self, model):
        """By name: type, description and tests."""
        page = self.page_of(model)
        rows = (row for row in self.records("Columns").values() if row["Model"] == [page])
        return {row["Name"]: (row["Data Type"], row["Description"], row["Tests"]) for row in rows}

    def body(self, model):
        return self.emulator.body(self.page_of(model))

    def blocks(self, model, kind):
        return [b for b in self.emulator.blocks(self.page_of(model)) if b["type"] == kind]
