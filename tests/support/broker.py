"""Real Kafka nodes on loopback, fetched with Maven and cached.

Run this file to keep one going for several test runs.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka import KafkaException, Producer
from filelock import FileLock

VERSION = "4.1.1"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "dlt-sinks")
QUICK_START = ("-XX:TieredStopAtLevel=1",)
"""Java's options for a short life. A benchmark leaves them out."""
_LIBS = CACHE / f"kafka-{VERSION}"
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = """<dependency>
  <groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
</dependency>"""
_SETTINGS = """
process.roles=broker,controller
node.id={number}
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
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
log.index.size.max.bytes=1048576
# Some tests send messages with old timestamps, which a retention check would delete.
log.retention.check.interval.ms=86400000
"""


def lacking(own=False):
    """The program that is needed to start a broker and is not installed, if any."""
    if os.environ.get("DLT_SINKS_TEST_KAFKA") and not own:
        return None
    needed = ["java"] if _LIBS.exists() else ["java", "mvn"]
    return next((name for name in needed if not shutil.which(name)), None)


def fetch(libs=_LIBS, artifacts=(f"org.apache.kafka:kafka_2.13:{VERSION}",)):
    """Return the folder `libs`, which holds these Maven artifacts and their dependencies."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "lock"), TemporaryDirectory(dir=CACHE) as folder:
        if not libs.exists():
            needed = "".join(_DEPENDENCY.format(*one.split(":")) for one in artifacts)
            Path(folder, "pom.xml").write_text(_POM.format(needed))
            goal = ["dependency:copy-dependencies", "-DoutputDirectory=libs"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", *goal], cwd=folder, check=True)
            Path(folder, "libs").rename(libs)
    return libs


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def java(*options):
    return ["java", "-XX:+UseSerialGC", *options, "-cp", f"{fetch()}/*"]


class Node:
    """One broker, which can be killed and started again. The first is the controller too."""

    def __init__(self, folder, number, control, settings, storage=(), options=QUICK_START):
        self.number, port = number, free_port()
        self.address = f"127.0.0.1:{port}"
        self._folder = Path(folder, str(number))
        self._folder.mkdir()
        self._java = java("-Xmx768m", *options)
        self._config = self._folder / "server.properties"
        if number > 1:
            only_broker = {"process.roles": "broker", "listeners": f"PLAINTEXT://{self.address}"}
            settings = only_broker | settings
        # A later line overrides an earlier one.
        lines = _SETTINGS + "".join(f"{name}={value}\n" for name, value in settings.items())
        places = {"number": number, "port": port, "control": control, "folder": self._folder}
        self._config.write_text(lines.format(**places))
        tool = ["kafka.tools.StorageTool", "format", "--cluster-id=dlt-sinks-test-cluster"]
        command = [*java(*QUICK_START), *tool, "--config", self._config, *storage]
        subprocess.run(command, check=True, capture_output=True)
        self.start()

    def start(self):
        with (self._folder / "output").open("a") as output:
            command = [*self._java, "kafka.Kafka", self._config]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def wait_until_ready(self):
        _wait_until_ready(self.address, self._process, self._folder / "output")

    def restart(self):
        self.kill()
        self.start()
        self.wait_until_ready()


@contextmanager
def nodes(count=1, settings=None, **arguments):
    """Yield the nodes of a new, empty cluster."""
    with TemporaryDirectory() as folder, ExitStack() as started:
        control, made = free_port(), []
        for number in range(1, count + 1):
            made.append(Node(folder, number, control, settings or {}, **arguments))
            started.callback(made[-1].kill)
        for node in made:
            node.wait_until_ready()
        yield made


@contextmanager
def running(options=QUICK_START, **settings):
    """Yield `host:port` of a new, empty broker, or of the one in DLT_SINKS_TEST_KAFKA."""
    if given := os.environ.get("DLT_SINKS_TEST_KAFKA"):
        yield given
        return
    with nodes(1, settings, options=options) as [node]:
        yield node.address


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
