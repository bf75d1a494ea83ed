"""How much of Notion's rate limit becomes writes, on the emulator, with default options."""

import sys
import time

import dlt

from benchmarks.common import empty_disk
from dlt_sinks import sink
from dlt_sinks_notion.emulator import NotionEmulator

LATENCY, LIMIT = 0.3, 3


def main(count: int = 300) -> None:
    rows = [{"id": n, "name": f"row {n}"} for n in range(count)]
    with empty_disk(), NotionEmulator(latency=LATENCY, requests_per_second=LIMIT) as notion:
        page = notion.add_page("Data")
        pipeline = dlt.pipeline("rate", destination=sink("notion", target=page, **notion.options))
        began = time.perf_counter()
        pipeline.run(rows, table_name="rows", write_disposition="merge", primary_key="id")
        seconds = time.perf_counter() - began
        pages = len(notion.rows(notion.databases(page)["rows"]))
        throttled = sum(request.status == 429 for request in notion.requests)
    print(f"{pages} pages in {seconds:.1f} s, whole pipeline, at {LATENCY * 1000:.0f} ms a request")
    print(f"{pages / seconds:.2f} a second: {pages / seconds / LIMIT:.1%} of the limit of {LIMIT}")
    print(f"{throttled} of {len(notion.requests)} requests were answered with 429")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
