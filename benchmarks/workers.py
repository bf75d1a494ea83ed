"""Several workers on one sync, with a PostgreSQL ledger.

python -m benchmarks.workers kafka [rows] [rounds]   two workers against one
python -m benchmarks.workers notion [rows]           four workers on one token, against its limit
python -m benchmarks.workers ledger [operations]     what the ledger costs, and so what it bounds
"""

import os
import sys
import time
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from uuid import uuid4

import dlt
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.common import empty_disk
from benchmarks.kafka import chunks
from benchmarks.rate_limit import LATENCY, LIMIT
from dlt_sinks import Partition, sink
from dlt_sinks._ledger.database import Budget, open_database
from dlt_sinks._ledger.log import LogEntry
from dlt_sinks._ledger.stream import Stream
from dlt_sinks.dask import run_partitions
from dlt_sinks.values import digest
from dlt_sinks_notion.emulator import NotionEmulator
from tests.support import broker, cluster, postgres


def timed(client, function, workers):
    began = time.perf_counter()
    done = run_partitions(client, function, workers)
    return done, time.perf_counter() - began


def write_shares(folder, rows):
    """A file for each partition stands for a query that the source has split."""
    whole = pa.concat_tables(chunks(rows))
    for partition in (Partition(0, 1), Partition(0, 2), Partition(1, 2)):
        share = whole.filter(list(map(partition.owns, whole["id"].to_pylist())))
        pq.write_table(share, Path(folder, f"orders{partition}.parquet"))


def send_share(folder, options, partition):
    batches = pq.ParquetFile(Path(folder, f"orders{partition}.parquet")).iter_batches(100_000)
    destination = sink("kafka", partition=partition, **options)
    dlt.pipeline(options["topic"], destination=destination).run(
        batches, table_name="orders", write_disposition="merge", primary_key="id"
    )


def kafka(server, rows=300_000, rounds=3):
    def rate(workers):
        topic = f"orders-{uuid4().hex}"
        admin.create_topics([NewTopic(topic, 4)])[topic].result()
        with postgres.database(server) as ledger:
            options = {"bootstrap_servers": servers, "topic": topic, "ledger": ledger}
            before = client.run(time.process_time)
            done, seconds = timed(client, partial(send_share, folder, options), workers)
            cpu = max(now - before[worker] for worker, now in client.run(time.process_time).items())
        admin.delete_topics([topic])[topic].result()
        assert done.created == rows
        return rows / seconds, cpu

    with (
        empty_disk() as folder,
        broker.running(options=()) as servers,
        cluster.running(2) as client,
    ):
        admin = AdminClient({"bootstrap.servers": servers})
        write_shares(folder, rows)
        rate(2)  # the workers import, and the broker's compiler warms up
        runs = [(*rate(1), *rate(2)) for _ in range(rounds)]
    one, alone, two, busier = map(median, zip(*runs, strict=True))
    print(f"Kafka, merge, first load of {rows:,} rows, on {os.cpu_count()} cores")
    print(f"One worker: {one:,.0f} rows/s. Two: {two:,.0f} rows/s, {two / one:.2f} times as many.")
    # Where workers share their cores with the broker, only this shows how the work divides.
    print(f"CPU: one takes {alone:.1f} s, {alone / busier:.2f} times the busier of two.")


def notion(server, rows=400):
    def function(table, data, **options):
        options |= service.options | {"target": page, "ledger": ledger}
        return cluster.Sync("notion", options, {table: data})

    data = [{"id": n, "name": f"row {n}"} for n in range(rows)]
    with (
        empty_disk(),
        postgres.database(server) as ledger,
        NotionEmulator(latency=LATENCY, requests_per_second=LIMIT) as service,
        cluster.running(4) as client,
    ):
        page = service.add_page("Data")
        run_partitions(client, function("warm", []), 4)  # the workers import
        service.reset_log()
        done, seconds = timed(client, function("rows", data), 4)
        assert done.created == len(service.rows(service.databases(page)["rows"])) == rows
        requests = service.requests
    print(f"Notion, four workers on one token: {rows} pages in {seconds:.1f} s")
    print(f"{rows / seconds:.2f} a second: {rows / seconds / LIMIT:.1%} of the limit of {LIMIT}")
    print(f"{sum(r.status == 429 for r in requests)} of {len(requests)} requests got a 429")


def ledger(server, operations=1000):
    def seconds(operation, times=operations):
        began = time.perf_counter()
        for _ in range(times):
            operation()
        return (time.perf_counter() - began) / times

    def write():
        key = digest(next(numbers))
        place.open(
            [(key, 0, "create", stamp, key, "{}", LogEntry("run", "create", None, None, "{}"))]
        )
        with place.transaction():
            place.log_arrivals([(key, 0)])
            place.settle([(key, 0, stamp, key, "{}")])

    def start():
        with open_database(url) as other, Stream(other, "s", "s", Partition(1, 100)).locked():
            pass

    numbers, stamp, size = count(), digest(0), 100 * operations
    keys = sorted(digest(-n) for n in range(1, size + 1))
    pages = [(keys, [stamp] * size)]
    with postgres.database(server) as url, open_database(url) as database:
        stream = Stream(database, "s", "s", Partition(0, 100))
        place, large = (
            stream.table_ledger("rows", "here", 0),
            stream.table_ledger("columns", "here", 0),
        )
        costs = {
            "Book a turn in the budget": seconds(partial(Budget(database, "token").book, 0.0)),
            "Record one write: intent and outcome": seconds(write),
            "Look up 100 keys": seconds(partial(place.records, keys[:100])),
            "Connect and take the lock": seconds(start, max(operations // 50, 1)),
            "Store one record, in bulk": seconds(partial(large.put_hashes, pages, size), 1) / size,
            "Find one record, in bulk": seconds(partial(large.hashes_of, keys), 1) / size,
            "Read one record and test its owner": seconds(large.count, 1) / size,
        }
    print("| Operation | Microseconds | A second, on one connection |\n|---|--:|--:|")
    for name, cost in costs.items():
        print(f"| {name} | {cost * 1e6:,.1f} | {1 / cost:,.0f} |")


if __name__ == "__main__":
    parts = {"kafka": kafka, "notion": notion, "ledger": ledger}
    with postgres.server(durable=True) as address:
        for part in sys.argv[1:2] or parts:
            parts[part](address, *map(int, sys.argv[2:]))
