"""How long the commands on past runs take on a log of 200,000 changes, beside one of ten."""

from pathlib import Path

import dlt

from benchmarks.common import empty_disk
from benchmarks.cpu import Batched
from benchmarks.routes.route import environment
from benchmarks.routes.timing import DLT_SINKS, timed
from dlt_sinks import sink

RUNS = 10
LEDGER = "--ledger .dlt_sinks/ledger.db"
COMMANDS = [
    f"status {LEDGER}",
    "status",
    f"status {LEDGER} --html s.html",
    f"log {LEDGER}",
    f"log 0 {LEDGER}",
]


def seconds(rows: int) -> list[float]:
    """Change `rows` rows in each run, and return each command's least CPU seconds of three."""
    with empty_disk() as folder:
        for run in range(RUNS):
            data = [{"id": n, "name": f"Customer {n}", "seats": run} for n in range(rows)]
            pipeline = dlt.pipeline("log", destination=sink(Batched()))
            pipeline.run(data, table_name="rows", write_disposition="merge", primary_key="id")

        def cpu_seconds(command: str) -> float:
            return timed([DLT_SINKS, *command.split()], Path(folder), environment(folder)).seconds

        return [min(cpu_seconds(command) for _ in range(3)) for command in COMMANDS]


def main() -> None:
    print("| Command | 10 changes | 200,000 changes | Ratio |\n|---|--:|--:|--:|")
    for command, few, many in zip(COMMANDS, seconds(1), seconds(20_000), strict=True):
        name = command.replace(LEDGER, "--ledger")
        print(f"| `{name}` | {few:.2f} s | {many:.2f} s | {many / few:.1f} |")


if __name__ == "__main__":
    main()
