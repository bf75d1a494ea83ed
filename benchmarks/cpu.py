"""CPU of a whole pipeline through a batched plugin, beside a hand-written `@dlt.destination`.

Both encode each batch of 5,000 rows as JSON and drop it. The hand-written one sends every row of a
rerun too.
"""

import json
import statistics
import sys
import time
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import dlt
from dlt.common import json as dlt_json

from benchmarks.common import empty_disk, in_own_process
from dlt_sinks import Description, hookimpl, report, sink

ROWS, BATCH, ROUNDS = 30_000, 5000, 3
_START = datetime(2024, 1, 1, tzinfo=timezone.utc)
SHAPES = {
    "texts": lambda n: {f"text_{c}": f"value {c} of row {n}" for c in range(7)},
    "numbers": lambda n: {f"number_{c}": n * c if c % 2 else n / (c + 3) for c in range(7)},
    "mixed": lambda n: {
        "name": f"Customer {n}",
        "city": None if n % 9 == 0 else "Zürich",
        "seats": n % 50,
        "score": n / 7,
        "active": n % 2 == 0,
        "price": Decimal(n) / 100,
        "seen_at": _START + timedelta(seconds=n),
    },
}


class Batched:
    @hookimpl
    def describe(self):
        return Description(batch_size=BATCH, idempotent=True)

    @hookimpl
    def send(self, batch):
        dlt_json.dumpb([change.payload for change in batch])


@dlt.destination(batch_size=BATCH)
def by_hand(items, table):
    dlt_json.dumpb(items)


def measure(shape: str, who: str) -> list[float]:
    """Return the CPU seconds of a first load, and of an unchanged rerun."""
    seconds = []
    with empty_disk():
        for _ in range(2):
            rows = [{"id": n, **SHAPES[shape](n)} for n in range(ROWS)]
            began = time.process_time()
            pipeline = dlt.pipeline(
                "cpu", destination=sink(Batched()) if who == "sink" else by_hand
            )
            pipeline.run(rows, table_name="rows", write_disposition="merge", primary_key="id")
            seconds.append(time.process_time() - began)
        assert who != "sink" or report(pipeline).unchanged == ROWS
    return seconds


def main() -> None:
    print("| Rows | By hand | First load | Unchanged rerun |\n|---|--:|--:|--:|")
    for shape in SHAPES:
        rounds = [
            [in_own_process("benchmarks.cpu", shape, who) for who in ("sink", "hand")]
            for _ in range(ROUNDS)
        ]
        ratios = [statistics.median(s[run] / hand[run] for s, hand in rounds) for run in (0, 1)]
        by_hand = statistics.median(hand[0] for _, hand in rounds)
        print(f"| {shape} | {by_hand:.1f} s | {ratios[0]:.2f}x | {ratios[1]:.2f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main()
