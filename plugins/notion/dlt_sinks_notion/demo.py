"""The command `dlt-sinks demo`, which syncs a small table to the local Notion emulator."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import dlt
from rich.console import Console
from rich.table import Table

from dlt_sinks import Row, change_log, report, sink, undo
from dlt_sinks.testing import Drop
from dlt_sinks_notion.emulator import NotionEmulator

_SERVICES = [
    {"id": 1, "name": "checkout", "team": "payments", "replicas": 6},
    {"id": 2, "name": "search", "team": "discovery", "replicas": 4},
    {"id": 3, "name": "mailer", "team": "growth", "replicas": 2},
    {"id": 4, "name": "billing", "team": "payments", "replicas": 3},
    {"id": 5, "name": "legacy-api", "team": "platform", "replicas": 1},
]
_LATER = [{**_SERVICES[0], "replicas": 12}, _SERVICES[1], {**_SERVICES[2], "team": "platform"}]


def main() -> None:
    # Keep every request on this machine, even if a proxy is configured.
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", no_proxy="127.0.0.1")
    console = Console(highlight=False, markup=False)
    with NotionEmulator(read_lag=0.3) as notion, TemporaryDirectory() as folder:
        page = notion.add_page("Engineering")

        def sync(story: str, rows: list[Row], disk: str = "first") -> dlt.Pipeline:
            console.print(f"\n{story}", style="bold")
            destination = sink(
                "notion",
                destination_name="dlt_sinks_demo",  # so the user's [destination.notion] is not read
                target=notion.link(page),
                ledger=f"sqlite:///{Path(folder, disk, 'ledger.db')}",
                requests_per_second=50,
                settle_seconds=0.5,
                **notion.options,
            )
            pipeline = dlt.pipeline("demo", str(Path(folder, disk)), destination=destination)
            pipeline.run(rows, table_name="services", write_disposition="replace", primary_key="id")
            console.print(str(report(pipeline)), soft_wrap=True)
            return pipeline

        def show() -> None:
            table = Table(*_SERVICES[0], title="Notion holds", title_justify="left")
            rows = notion.rows(notion.databases(page)["services"])
            for row in sorted(rows, key=lambda row: str(row["id"])):
                table.add_row(*(str(row[column]) for column in _SERVICES[0]))
            console.print(table)

        notion.fail(Drop(commit=True), when=lambda request: request.path == "/v1/pages", skip=2)
        sync("1. Five new rows. Notion saves the third, but its response is lost.", _SERVICES)
        lost = sum(request.status is None for request in notion.writes)
        console.print(f"Responses lost: {lost}. The sink looked for the page before resending.")
        show()
        sync("2. The same rows again.", _SERVICES)
        sync("3. Two rows change, and two are removed.", _LATER)
        show()
        sync("4. The same again, on a machine with an empty disk.", _LATER, disk="second")
        bad = [{**row, "team": "???"} for row in _LATER[:2]]
        pipeline = sync("5. A bad run spoils two rows, and loses one.", bad, disk="second")
        for change in change_log(pipeline):
            console.print(str(change), soft_wrap=True)
        console.print("\n6. Undo.", style="bold")
        console.print(str(undo(pipeline)), soft_wrap=True)
        show()
