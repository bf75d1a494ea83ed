"""The sink `rest` on real Gitea and Meilisearch servers.

`faults` sends the Rfam families through kills and time-outs, loses the ledger, and then edits five
rows and removes three.
"""

import argparse
import random
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock
from uuid import uuid4

from dlt_sinks import sink
from dlt_sinks.testing import CommitLate, Drop, Proxy, Stall
from tests.support import rest_servers
from tests.support.data import rfam
from tests.support.machine import Machine

_TIMEOUT, _SETTLE = 1.5, 1.5


def through_faults(machine, server, rows, kills, time_outs):
    """Return the counts of what went wrong, and of the changes after the ledger was lost."""
    table, choose, counts = f"rfam_{uuid4().hex[:8]}", random.Random(0), Counter()
    server.add_table(table)
    size = 1 if server.name == "gitea" else max(len(rows) // (3 * kills), 1)
    with Proxy(server.url) as proxy:
        options = server.options(proxy) | {"timeout": _TIMEOUT, "settle_seconds": _SETTLE}
        options |= {"batch_size": size, "max_attempts": 20}
        if server.name == "gitea":
            options["fields"] = {"id": "title", "description": "body"}
        writes = len(rows) // size
        faults = [Stall(_TIMEOUT + 0.3), CommitLate(0.3), Drop()]
        for number, at in enumerate(choose.sample(range(writes // 2), time_outs)):
            proxy.fail(faults[number % 3], lambda request: request.is_write, skip=at)
        for _ in range(kills):
            proxy.reset_log()
            process = machine.start("rest", options, rows, "replace", "id", table=table)
            due, moment = (
                choose.randint(1, max(writes // kills - 1, 1)),
                choose.choice(["before", "after"]),
            )

            def kill(request, now, process=process, due=due, moment=moment):
                if now == moment and request.is_write and len(proxy.writes) >= due:
                    process.kill()

            proxy.on_request = kill
            process.join()
            counts["kills"] += process.exitcode == -9
        proxy.on_request = None

        def run(rows):
            report = machine.run(sink("rest", **options), rows, "replace", "id", table)
            held = Counter(_cells(server, item) for item in server.items(table))
            wanted = Counter((row["id"], row["description"]) for row in rows)
            counts.update(doubled=(held - wanted).total(), missing=(wanted - held).total())
            return report

        run(rows)
        proxy.clear_faults()
        machine.wipe()
        edited = [row | {"description": "Edited."} for row in rows[:5]]
        report = run([*edited, *rows[5:-3]])
        counts["changes"] = report.created + report.updated + report.deleted
    return counts


def _cells(server, item):
    if server.name == "gitea":
        return item["title"], item["body"].rpartition("<!--")[0].removesuffix("\n\n")
    return item["id"], item["description"]


def faults():
    print("| | Kills | Doubled | Missing | Changes after a lost ledger |\n|---|--:|--:|--:|--:|")
    for start in (rest_servers.meilisearch, rest_servers.gitea):
        with start() as server, TemporaryDirectory() as root:
            machine = Machine(Path(root))
            with mock.patch.dict("os.environ", machine.environment):
                counts = through_faults(machine, server, rfam("families"), kills=50, time_outs=50)
        cells = " | ".join(str(counts[name]) for name in ("kills", "doubled", "missing", "changes"))
        print(f"| {server.name} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faults"])
    parser.parse_args()
    faults()
