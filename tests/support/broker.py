"""One real Kafka node on loopback, fetched with Maven and cached.

Run this file to keep one going for several test runs.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import KafkaException, Producer
from filelock import FileLock

VERSION = "4.1.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "dlt-sinks")
_LIBS = CACHE / f"kafka-{VERSION}"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
    <version>{VERSION}</version>
  </dependency></dependencies>
</project>
"""
_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{control}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{control}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
log.index.size.max.bytes=1048576
"""


def lacking():
    """The program that is needed to start a broker and is not installed, if any."""
    if os.environ.get("DLT_SINKS_TEST_KAFKA"):
        return None
    needed = ["java"] if _LIBS.exists() else ["java", "mvn"]
    return next((name for name in needed if not shutil.which(name)), None)


def fetch():
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"), TemporaryDirectory(dir=CACHE) as folder:
        if not _LIBS.exists():
            Path(folder, "pom.xml").write_text(_POM)
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=libs"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], cwd=folder, check=True)
            Path(folder, "libs").rename(_LIBS)
    return _LIBS


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(**settings):
    """Yield `host:port` of a new, empty broker, or of the one in DLT_SINKS_TEST_KAFKA."""
    if given := os.environ.get("DLT_SINKS_TEST_KAFKA"):
        yield given
        return
    java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-cp", f"{fetch()}/*"]
    port = free_port()
    with TemporaryDirectory() as folder, Path(folder, "output").open("w") as output:
        config = Path(folder, "server.properties")
        extra = "".join(f"{name}={value}\n" for name, value in settings.items())
        config.write_text(_SETTINGS.format(port=port, control=free_port(), folder=folder) + extra)
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id=dlt-sinks-test-cluster"]
        subprocess.run([*java, *storage, "--config", config], check=True, capture_output=True)
        broker = subprocess.Popen([*java, "kafka.Kafka", config], stdout=output, stderr=output)
        try:
            _wait_until_ready(f"127.0.0.1:{port}", broker, Path(output.name))
            yield f"127.0.0.1:{port}"
        finally:
            broker.kill()
            broker.wait()


def _wait_until_ready(address, broker, output):
    """Transactions are the last thing to start working."""
    producer = Producer({"bootstrap.servers": address, "transactional.id": "ready", "log_level": 0})
    deadline = time.monotonic() + 180
    while broker.poll() is None and time.monotonic() < deadline:
        with suppress(KafkaException):
            return producer.init_transactions(2)
    raise RuntimeError(f"Kafka did not start:\n{output.read_text()}")


if __name__ == "__main__":
    with running() as address, suppress(KeyboardInterrupt):
        print(f"export DLT_SINKS_TEST_KAFKA={address}", flush=True)
        while True:
            time.sleep(3600)
