"""Whole pipelines into a real broker: the Kafka sink beside two hand-written destinations.

python -m benchmarks.kafka [rows] [rounds]     the comparison
python -m benchmarks.kafka scale               one and ten million rows
"""

import json
import sys
import time
from statistics import median
from uuid import uuid4

import dlt
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.common import empty_disk, in_own_process, peak_megabytes
from dlt_sinks import report, sink
from tests.support import broker

CHUNK = 100_000
INPUTS = {
    "append": "Arrow, keyless append",
    "merge": "Arrow, merge, first load",
    "changed": "Arrow, merge, 1% changed",
    "dicts": "dicts, append",
}


def chunk(start, count, edited):
    """Ten columns, about 260 bytes of JSON a row. The ids come in no order."""
    n = pa.arange(start, start + count)
    ids = pc.bit_wise_and(pc.multiply(n, 2_654_435_761), 2**32 - 1)
    text = ids.cast(pa.string())
    quantity = pc.bit_wise_and(ids, 63)
    if edited:
        hundredth = pc.equal(pc.multiply(pc.divide(n, 100), 100), n)
        quantity = pc.add(quantity, hundredth.cast(pa.int64()))
    return pa.table(
        {
            "id": ids,
            "customer": pc.binary_join_element_wise("customer-", text, ""),
            "email": pc.binary_join_element_wise("user", text, "@example.com", ""),
            "country": pa.array(["DE", "FR", "JP", "US"]).take(pc.bit_wise_and(ids, 3)),
            "status": pa.array(["open", "shipped"]).take(pc.bit_wise_and(n, 1)),
            "quantity": quantity,
            "price": pc.divide(pc.bit_wise_and(ids, 65535).cast(pa.float64()), 100),
            "gift": pc.equal(pc.bit_wise_and(ids, 7), 0),
            "ordered_at": pc.add(pc.multiply(n, 1_000_003), 17 * 10**14).cast(
                pa.timestamp("us", "UTC")
            ),
            "note": pc.binary_join_element_wise("leave parcel ", text, " with the neighbour", ""),
        }
    )


def chunks(count, edited=False):
    return (chunk(start, min(CHUNK, count - start), edited) for start in range(0, count, CHUNK))


def naive(servers, topic, keyed):
    producer = Producer({"bootstrap.servers": servers})

    @dlt.destination
    def naive(rows, table):
        for row in rows if isinstance(rows, list) else rows.to_pylist():
            producer.produce(topic, json.dumps(row, default=str), str(row["id"]) if keyed else None)
        producer.flush()

    return naive


def tuned(servers):
    settings = {"enable.idempotence": True, "compression.type": "lz4", "linger.ms": 50}
    return Producer({"bootstrap.servers": servers, **settings})


def expert(servers, topic, keyed, file_format):
    producer, failures = tuned(servers), []

    def delivered(error, message):
        if error:
            failures.append(error)

    @dlt.destination(batch_size=10_000, loader_file_format=file_format)
    def expert(rows, table):
        for row in rows.to_pylist() if file_format == "parquet" else rows:
            key = str(row["id"]) if keyed else None
            producer.produce(topic, orjson.dumps(row), key, on_delivery=delivered)
        if producer.flush() or failures:
            raise RuntimeError(failures)

    return expert


def bare(servers, topic, count):
    """The producer alone, with nothing to read or encode."""
    parts = [[orjson.dumps(row) for row in part.to_pylist()] for part in chunks(count)]
    producer = tuned(servers)
    began = time.perf_counter()
    for part in parts:
        for value in part:
            producer.produce(topic, value)
        producer.flush()
    return time.perf_counter() - began


def pipeline_seconds(servers, topic, method, kind, count):
    keyed = kind in ("merge", "changed")
    hints = {"write_disposition": "merge", "primary_key": "id"} if keyed else {}
    if method == "sink":
        destination = sink("kafka", bootstrap_servers=servers, topic=topic)
    elif method == "naive":
        destination = naive(servers, topic, keyed)
    else:
        destination = expert(servers, topic, keyed, "typed-jsonl" if kind == "dicts" else "parquet")
    pipeline = dlt.pipeline("orders", destination=destination)
    if kind == "changed" and method == "sink":
        pipeline.run(chunks(count), table_name="orders", **hints)
    data = chunks(count, edited=kind == "changed")
    if count <= 1_000_000:  # made beforehand, while it fits
        data = [part.to_pylist() if kind == "dicts" else part for part in data]
    began = time.perf_counter()
    pipeline.run((part for part in data), table_name="orders", **hints)
    seconds = time.perf_counter() - began
    if method == "sink":
        done = report(pipeline)
        assert done.created + done.updated == (count // 100 if kind == "changed" else count)
    return seconds


def measure(servers, method, kind, count):
    topic, admin = f"orders-{uuid4().hex}", AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, 4)])[topic].result()
    with empty_disk():
        if method == "bare":
            seconds = bare(servers, topic, count)
        else:
            seconds = pipeline_seconds(servers, topic, method, kind, count)
    admin.delete_topics([topic])[topic].result()
    return {"seconds": seconds, "megabytes": peak_megabytes()}


def run(*arguments):
    return in_own_process("benchmarks.kafka", *arguments)


def compare(servers, count=1_000_000, rounds=3):
    def rate(method, kind, rows=count):
        return rows / run(servers, method, kind, rows)["seconds"]

    rate("sink", "merge")  # the broker's compiler warms up
    print(f"Bare producer: {median(rate('bare', 'append') for _ in range(rounds)):,.0f} rows/s\n")
    print("| Input | Sink, rows/s | Expert | Naive | Sink / expert | Sink / naive |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind, label in INPUTS.items():
        pairs = [(rate("sink", kind), rate("expert", kind)) for _ in range(rounds)]
        ours, theirs = map(median, zip(*pairs, strict=True))
        slow = rate("naive", kind, count // 10)  # a tenth is enough at its speed
        cells = (
            f"{ours:,.0f} | {theirs:,.0f} | {slow:,.0f} | {ours / theirs:.1f} | {ours / slow:.0f}"
        )
        print(f"| {label} | {cells} |", flush=True)


def scale(servers):
    print("| Input | 1 million rows | 10 million rows | Time ratio |\n|---|--:|--:|--:|")
    for kind in ("append", "merge", "changed"):
        small, large = (run(servers, "sink", kind, count) for count in (1_000_100, 10_001_000))
        cells = " | ".join(f"{r['seconds']:.1f} s, {r['megabytes']:.0f} MB" for r in (small, large))
        print(
            f"| {INPUTS[kind]} | {cells} | {large['seconds'] / small['seconds']:.1f} |", flush=True
        )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--one", servers, method, kind, count]:
            print(json.dumps(measure(servers, method, kind, int(count))))
        case arguments:
            with broker.running() as servers:
                scale(servers) if arguments == ["scale"] else compare(servers, *map(int, arguments))
