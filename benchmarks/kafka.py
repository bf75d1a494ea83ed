"""Load Arrow tables into a real broker from Python: the Kafka sink beside a Polars destination.

python -m benchmarks.kafka [rows] [rounds]
"""

import json
import os
import sys
import time
from collections import deque
from itertools import product, repeat
from statistics import median
from uuid import uuid4

import dlt
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.common import empty_disk, in_own_process
from dlt_sinks import report, sink
from tests.support import broker

os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"  # dlt warns of each Arrow table under a primary key

CHUNK = 100_000
PARTITIONS = 12
LOADS = {"append": "keyless append", "merge": "merge, first load", "changed": "merge, 1% changed"}


def text(*parts):
    return pc.binary_join_element_wise(*parts, "")


def texts(n, ids, edit):
    """An id and nine short texts."""
    number = ids.cast(pa.string())
    columns = {f"text_{i}": text(f"{'value'[:i]}-", number) for i in range(1, 9)}
    return {**columns, "status": pa.array(["open", "shipped"]).take(edit)}


def numbers(n, ids, edit):
    """An id, four integers, four doubles and a flag."""
    columns = {f"count_{i}": pc.bit_wise_and(ids, 2 ** (5 * i) - 1) for i in range(1, 5)}
    for i, whole in enumerate(list(columns.values()), 1):
        columns[f"amount_{i}"] = pc.divide(whole.cast(pa.float64()), 100 if i < 4 else 7)
    return {**columns, "flag": pc.equal(edit, 1)}


def mixed(n, ids, edit):
    """An id, texts, a number, two timestamps, a decimal, a struct and a list."""
    number, cents = ids.cast(pa.string()), pc.bit_wise_and(ids, 65535)
    moment = pa.timestamp("us", "UTC")
    country = pa.array(["DE", "FR", "JP", "US"]).take(pc.bit_wise_and(ids, 3))
    tags = pa.array(["gift", "bulk", "rush", "web"]).take(
        pc.bit_wise_and(pa.arange(0, 2 * len(n)), 3)
    )
    return {
        "customer": text("customer-", number),
        "email": text("user", number, "@example.com"),
        "quantity": pc.add(pc.bit_wise_and(ids, 63), edit),
        "price": text(cents.cast(pa.string()), ".25").cast(pa.decimal128(12, 2)),
        "ordered_at": pc.add(pc.multiply(n, 1_000_003), 17 * 10**14).cast(moment),
        "shipped_at": pc.add(pc.multiply(n, 1_000_000), 18 * 10**14).cast(moment),
        "address": pa.StructArray.from_arrays([country, cents], ["country", "zip"]),
        "tags": pa.ListArray.from_arrays(pa.arange(0, 2 * len(n) + 1, 2).cast(pa.int32()), tags),
        "note": text("leave parcel ", number, " with the neighbour"),
    }


SHAPES = {"texts": texts, "numbers": numbers, "mixed": mixed}


def chunk(start, count, edited, shape):
    """Ten columns. The ids come in no order, and an edit changes every hundredth row."""
    n = pa.arange(start, start + count)
    ids = pc.bit_wise_and(pc.multiply(n, 2_654_435_761), 2**32 - 1)
    is_edited = pc.and_(pc.equal(pc.multiply(pc.divide(n, 100), 100), n), edited)
    return pa.table({"id": ids, **SHAPES[shape](n, ids, is_edited.cast(pa.int64()))})


def chunks(count, edited=False, shape="texts"):
    return (chunk(at, min(CHUNK, count - at), edited, shape) for at in range(0, count, CHUNK))


def tuned(servers, failures):
    settings = {"enable.idempotence": True, "compression.type": "lz4", "linger.ms": 50}
    settings |= {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
    return Producer({"bootstrap.servers": servers, **settings})


def polars(servers, topic, keyed):
    """Return the fastest hand-written destination that we know of for Arrow."""
    import polars as pl

    producer = tuned(servers, failures := [])

    @dlt.destination(batch_size=50_000, loader_file_format="parquet")
    def polars(rows, table):
        frame = pl.from_arrow(rows)
        values = frame.select(pl.struct(pl.all()).struct.json_encode()).to_series().to_list()
        keys = frame["id"].cast(pl.String).to_list() if keyed else repeat(None)
        deque(map(producer.produce, repeat(topic), values, keys), 0)
        if producer.flush() or failures:
            raise RuntimeError(failures)

    return polars


def ours(servers, topic, keyed):
    return sink("kafka", bootstrap_servers=servers, topic=topic)


METHODS = {"sink": ours, "polars": polars}


def timed(action):
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    return {"seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def whole_pipeline(servers, topic, method, load, shape, count):
    keyed = load in ("merge", "changed")
    hints = {"write_disposition": "merge", "primary_key": "id"} if keyed else {}
    pipeline = dlt.pipeline("orders", destination=METHODS[method](servers, topic, keyed))
    if load == "changed":  # a peer keeps nothing, so a few rows make it as warm as the sink
        first = chunks(count if method == "sink" else 100, shape=shape)
        pipeline.run(first, table_name="orders", **hints)
    data = list(chunks(count, load == "changed", shape))
    times = timed(lambda: pipeline.run((part for part in data), table_name="orders", **hints))
    if method == "sink":
        done = report(pipeline)
        assert done.created + done.updated == (count // 100 if load == "changed" else count)
    return times


def measure(servers, method, load, shape, count):
    topic, admin = f"orders-{uuid4().hex}", AdminClient({"bootstrap.servers": servers})
    admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    time.sleep(0.5)  # until every partition has its leader
    with empty_disk():
        times = whole_pipeline(servers, topic, method, load, shape, count)
    admin.delete_topics([topic])[topic].result()
    return times


def run(*arguments):
    return in_own_process("benchmarks.kafka", *arguments)


def compare(servers, count=1_000_000, rounds=3):
    run(servers, "sink", "merge", "texts", count)  # the broker's compiler warms up
    print("| Rows | Load | Sink, s | Peer, s | Speed | Sink, CPU s | Peer, CPU s | Speed by CPU |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for shape, load in product(SHAPES, LOADS):
        pairs = [[run(servers, m, load, shape, count) for m in METHODS] for _ in range(rounds)]
        cells = [shape, LOADS[load]]
        for clock in ("seconds", "cpu"):
            we, they = (median(one[clock] for one in side) for side in zip(*pairs, strict=True))
            cells += [f"{we:.1f}", f"{they:.1f}", f"{they / we:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*sys.argv[2:-1], int(sys.argv[-1]))))
    else:
        with broker.running(options=()) as servers:
            compare(servers, *map(int, sys.argv[1:]))
        print(f"\nLoad average {os.getloadavg()[1]:.1f}, on {os.cpu_count()} cores")
