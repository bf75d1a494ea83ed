"""Draw run.svg from what the installed command prints against the Notion emulator.

Run it with: uv run python docs/images/make_run.py
"""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console
from rich.text import Text

from dlt_sinks_notion.emulator import NotionEmulator

WIDTH = 100
RUN = "run services.csv --to notion --key id"
ROWS = "".join(f"{n},service-{n},{n % 5 + 1}\n" for n in range(1, 25))

console = Console(record=True, width=WIDTH, force_terminal=True)

with NotionEmulator() as notion, TemporaryDirectory() as folder:
    page = notion.add_page("Engineering")
    options = notion.options | {"target": page, "settle_seconds": 0}
    environment = {
        **{f"DESTINATION__NOTION__{name.upper()}": str(value) for name, value in options.items()},
        "PATH": os.environ["PATH"],
        "DLT_DATA_DIR": folder,
        "RUNTIME__DLTHUB_TELEMETRY": "false",
        "PYTHONUTF8": "1",
        "FORCE_COLOR": "1",
        "TERM": "xterm-256color",
        "COLUMNS": str(WIDTH),
    }

    def show(arguments: str, comment: str = "") -> None:
        console.print(Text.assemble(("$ ", "green"), f"dlt-sinks {arguments}", (comment, "dim")))
        output = subprocess.run(
            ["dlt-sinks", *arguments.split()],
            cwd=folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ).stdout.decode()
        last_frame = output.rpartition("\x1b[2K")[2]  # the bar erases each earlier one
        console.print(Text.from_ansi(last_frame.rstrip("\n")), end="\n\n")

    source = Path(folder, "services.csv")
    source.write_text(f"id,name,replicas\n{ROWS}")
    show(RUN)
    source.write_text(
        f"id,name,replicas\n{ROWS}25,search,4\n".replace("service-7,3", "service-7,9")
    )
    show(f"{RUN} --dry-run", "    # after two changes to the file")
    by_key = {
        row["id"]: id_ for id_, row in notion.pages(notion.databases(page)["services"]).items()
    }
    notion.edit_row(by_key["3"], {"replicas": 40})
    show("verify --repair", "    # after an edit in Notion")

svg = console.export_svg(title="dlt-sinks, against the Notion emulator")
Path(__file__).with_name("run.svg").write_text(svg, "utf-8")
