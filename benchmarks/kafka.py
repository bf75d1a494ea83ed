"""Whole pipelines into a real broker: the Kafka sink beside hand-written destinations.

python -m benchmarks.kafka [rows] [rounds]         the comparison
python -m benchmarks.kafka floor [rows] [rounds]   the peer, with only what exactly once needs
python -m benchmarks.kafka scale                   one and ten million rows
"""

import json
import os
import sqlite3
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import product, repeat
from pathlib import Path
from statistics import median
from uuid import uuid4

import dlt
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.common import empty_disk, in_own_process, peak_megabytes
from dlt_sinks import report, sink
from dlt_sinks._dlt.batches import _regular
from dlt_sinks.columnar import fingerprints
from dlt_sinks_kafka import writer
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
    """The fastest that we know of for Arrow."""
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


def by_orjson(servers, topic, keyed):
    """The fastest that we know of for dicts."""
    producer = tuned(servers, failures := [])

    @dlt.destination(batch_size=10_000, loader_file_format="typed-jsonl")
    def by_orjson(rows, table):
        for row in rows:
            key = str(row["id"]) if keyed else None
            producer.produce(topic, orjson.dumps(row, default=str), key)
        if producer.flush() or failures:
            raise RuntimeError(failures)

    return by_orjson


def least(servers, topic, keyed):
    """The Polars peer, with the least that it takes to send each row once, and later only changes.

    Each batch is a transaction with a receipt. With keys, the load is first searched for repeated
    ones, and each row gets the ledger's digest. Those are on disk before their batch is sent, and
    are sorted by key at the end. Nothing is checked or compared, and the load must fit in memory.
    """
    import polars as pl

    def digests(rows):
        columns = {name: _regular(rows[name], None) for name in rows.schema.names}
        return pl.Series(fingerprints(columns, len(rows)))

    def store(ledger, records):
        with ledger:
            packed = records.select(pl.all().str.join("\0").cast(pl.Binary)).row(0)
            ledger.execute("INSERT INTO records VALUES (?, ?)", packed)

    @dlt.destination(batch_size=0, loader_file_format="parquet")
    def least(path, table):
        settings = {"bootstrap.servers": servers, "reconnect.backoff.ms": 20}
        group = Consumer({**settings, "group.id": topic})
        producer = Producer({**settings, **writer._SETTINGS, "transactional.id": topic})
        for _ in range(2):
            producer.list_topics(topic)
        producer.init_transactions()
        ledger = sqlite3.connect(Path(os.environ["DLT_DATA_DIR"], "least.db"))
        ledger.executescript("PRAGMA journal_mode = WAL; CREATE TABLE records (keys, digests)")
        frame = pl.from_arrow(arrow := pq.read_table(path), rechunk=False)
        if keyed:
            assert frame["id"].n_unique() == len(frame)
            with ThreadPoolExecutor(2) as pool:
                stamps = pl.concat(pool.map(digests, arrow.to_batches(16_384)))
            records = pl.DataFrame({"key": frame["id"].cast(pl.String), "digest": stamps})
        for start in range(0, len(frame), CHUNK):
            texts = pl.struct(pl.all()).struct.json_encode().cast(pl.Binary)
            values = frame.slice(start, CHUNK).lazy().select(texts).collect().to_series().to_list()
            keys = repeat(None)
            if keyed:
                store(ledger, batch := records.slice(start, CHUNK))
                keys = batch["key"].cast(pl.Binary).to_list()
            producer.begin_transaction()
            deque(map(producer.produce, repeat(topic), values, keys), 0)
            receipt = [TopicPartition(topic, 0, 0, "receipt")]
            producer.send_offsets_to_transaction(receipt, group.consumer_group_metadata())
            producer.commit_transaction()
        for batch in records.sort("key").iter_slices(CHUNK) if keyed else ():
            store(ledger, batch)

    return least


def ours(servers, topic, keyed):
    return sink("kafka", bootstrap_servers=servers, topic=topic)


METHODS = {"sink": ours, "polars": polars, "orjson": by_orjson, "least": least}


def timed(action):
    wall, cpu = time.perf_counter(), time.process_time()
    action()
    seconds = {"seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return {**seconds, "megabytes": peak_megabytes()}


def whole_pipeline(servers, topic, method, load, shape, count):
    keyed = load in ("merge", "changed")
    hints = {"write_disposition": "merge", "primary_key": "id"} if keyed else {}
    pipeline = dlt.pipeline("orders", destination=METHODS[method](servers, topic, keyed))
    before = None
    if load == "changed":  # a peer keeps nothing, so a few rows make it as warm as the sink
        first = chunks(count if method == "sink" else 100, shape=shape)
        before = timed(lambda: pipeline.run(first, table_name="orders", **hints))
    data = chunks(count, load == "changed", shape)
    if count <= 1_000_000:  # made beforehand, while it fits
        data = [part.to_pylist() if load == "dicts" else part for part in data]
    times = timed(lambda: pipeline.run((part for part in data), table_name="orders", **hints))
    if method == "sink":
        done = report(pipeline)
        assert done.created + done.updated == (count // 100 if load == "changed" else count)
    return {**times, "before": before}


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
    cases = [(shape, load, "polars", count) for shape in SHAPES for load in LOADS]
    cases += [(shape, "dicts", "orjson", count // 10) for shape in SHAPES]
    for shape, load, peer, rows in cases:
        pairs = [
            [run(servers, m, load, shape, rows) for m in ("sink", peer)] for _ in range(rounds)
        ]
        cells = [shape, LOADS.get(load, f"append of {rows:,} dicts")]
        for clock in ("seconds", "cpu"):
            we, they = (median(one[clock] for one in side) for side in zip(*pairs, strict=True))
            cells += [f"{we:.1f}", f"{they:.1f}", f"{they / we:.2f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def floor(servers, count=1_000_000, rounds=3):
    run(servers, "sink", "merge", "texts", count)
    print("| Rows | Load | Peer, s | Floor, s | Sink, s | Speed of the floor | Speed of the sink |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for shape, load in product(SHAPES, ("append", "merge")):
        methods = ("polars", "least", "sink")
        times = [[run(servers, m, load, shape, count) for m in methods] for _ in range(rounds)]
        peer, low, we = (median(t["seconds"] for t in one) for one in zip(*times, strict=True))
        cells = f"{peer:.1f} | {low:.1f} | {we:.1f} | {peer / low:.2f} | {peer / we:.2f}"
        print(f"| {shape} | {LOADS[load]} | {cells} |", flush=True)


def scale(servers):
    print("| Load | 1 million rows | 10 million rows | CPU ratio |\n|---|--:|--:|--:|")
    sizes = (1_000_100, 10_001_000)
    appends, changed = (
        [run(servers, "sink", load, "texts", size) for size in sizes]
        for load in ("append", "changed")
    )
    results = appends, [one["before"] for one in changed], changed
    for label, (small, large) in zip(LOADS.values(), results, strict=True):
        cells = " | ".join(f"{r['cpu']:.1f} CPU s, {r['megabytes']:.0f} MB" for r in (small, large))
        print(f"| {label} | {cells} | {large['cpu'] / small['cpu']:.1f} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*sys.argv[2:-1], int(sys.argv[-1]))))
    else:
        command = {"floor": floor, "scale": scale}.get("".join(sys.argv[1:2]), compare)
        with broker.running(options=()) as servers:
            command(servers, *(int(word) for word in sys.argv[1:] if word.isdecimal()))
        print(f"\nLoad average {os.getloadavg()[1]:.1f}, on {os.cpu_count()} cores")
