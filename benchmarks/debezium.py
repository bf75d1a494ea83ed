"""Load a PostgreSQL table into Kafka with `dlt-sinks run`, and with Debezium's initial snapshot.

Each is a process of its own, timed in CPU seconds. Debezium runs on a standalone Kafka Connect,
which Maven fetches once. All servers are started here, on loopback. It needs Linux.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from confluent_kafka import Consumer, TopicPartition
from sqlalchemy import make_url

from benchmarks.kafka import PARTITIONS
from benchmarks.routes.route import Route, measure
from benchmarks.routes.shapes import SHAPES
from benchmarks.routes.sources import Sources
from benchmarks.routes.targets import Servers, kafka_topics
from tests.support import broker

VERSION = "3.3.1.Final"
_ARTIFACTS = [
    f"io.debezium:debezium-connector-postgres:{VERSION}",
    f"org.apache.kafka:connect-runtime:{broker.VERSION}",
    f"org.apache.kafka:connect-json:{broker.VERSION}",
    "org.slf4j:slf4j-simple:1.7.36",  # without a logger, a failure leaves no message
]
_STANDALONE = "org.apache.kafka.connect.cli.ConnectStandalone"
_JSON = "org.apache.kafka.connect.json.JsonConverter"
_WORKER = {
    "key.converter": _JSON,
    "value.converter": _JSON,
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
    "producer.compression.type": "lz4",
    "producer.linger.ms": 50,
    "producer.batch.size": 500_000,
    "plugin.discovery": "service_load",  # the default scans every class at start-up
}
_CONNECTOR = {
    "name": "orders",
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "plugin.name": "pgoutput",
    "snapshot.mode": "initial_only",
    "table.include.list": "public.orders",
    "max.batch.size": 20_000,
    "max.queue.size": 80_000,
    "snapshot.fetch.size": 20_000,
}
_FEW_ROWS = 100
_PATIENCE_SECONDS = 900


def snapshot_seconds(url: str, servers: str, rows: int) -> float:
    """Return the CPU seconds that Debezium has used when the last row's message is in Kafka."""
    source, prefix = make_url(url), f"shop{uuid4().hex}"
    connector = _CONNECTOR | {
        "topic.prefix": prefix,
        "database.hostname": source.host,
        "database.port": source.port,
        "database.user": source.username,
        "database.password": source.password,
        "database.dbname": source.database,
    }
    worker = _WORKER | {
        "bootstrap.servers": servers,
        "listeners": f"http://127.0.0.1:{broker.free_port()}",
        "offset.storage.file.filename": "offsets",
    }
    topic = f"{prefix}.public.orders"
    with kafka_topics(servers, [topic]), _connect(worker, connector) as (process, output):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for count in _message_counts(servers, topic):
            if count >= rows:
                break
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Debezium sent {count} rows:\n{output.read_text()[-4000:]}")
        assert count == rows
        stat = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _connect(worker: dict, connector: dict) -> Iterator[tuple[subprocess.Popen, Path]]:
    """Yield a standalone Kafka Connect that runs one connector, and the file of its output."""
    libs = broker.fetch(broker.CACHE / f"debezium-{VERSION}", _ARTIFACTS)
    files = {"worker.properties": worker, "connector.properties": connector}
    command = ["java", "-Xmx2g", "-XX:+UseSerialGC", "-cp", f"{libs}/*", _STANDALONE, *files]
    with TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        for name, settings in files.items():
            Path(folder, name).write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        try:
            yield process, Path(output.name)
        finally:
            process.kill()
            process.wait()


def _message_counts(servers: str, topic: str) -> Iterator[int]:
    """Yield the number of messages in a topic, again and again."""
    partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
    with closing(Consumer({"bootstrap.servers": servers, "group.id": topic})) as consumer:
        while True:
            time.sleep(0.2)
            yield sum(consumer.get_watermark_offsets(one, 60)[1] for one in partitions)


def main(shapes: list[str], rows: int) -> None:
    print("| Shape | `dlt-sinks`, CPU s | Debezium, CPU s | Speed | Speed without start-up |")
    print("|---|--:|--:|--:|--:|")
    with TemporaryDirectory() as folder, ExitStack() as stack:
        sources, servers = Sources(Path(folder), stack), Servers(stack)

        def both(shape: str, count: int) -> tuple[float, float]:
            route = Route("postgres", "kafka", shape, count)
            [first] = measure(route, ["first load"], sources, servers, None)
            url = sources.fill("postgres", shape, count, edited=False)
            return first.ours.seconds, snapshot_seconds(url, servers.kafka, count)

        our_start, their_start = both(shapes[0], _FEW_ROWS)
        for shape in shapes:
            ours, theirs = both(shape, rows)
            speeds = f"{theirs / ours:.1f} | {(theirs - their_start) / (ours - our_start):.1f}"
            print(f"| {shape} | {ours:.1f} | {theirs:.1f} | {speeds} |", flush=True)
    print(f"\nStart-up, as a load of {_FEW_ROWS} rows: {our_start:.1f} s and {their_start:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.debezium", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=list(SHAPES), default=list(SHAPES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(**vars(parser.parse_args()))
