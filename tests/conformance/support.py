"""The example plugins, and the services that they write to."""

import json
import sys
from contextlib import closing, contextmanager
from decimal import Decimal
from importlib import import_module
from pathlib import Path

from dlt_sinks.testing import Deleted, Emulator, Response

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "plugins"


def example(name, monkeypatch):
    """Its module, uninstalled."""
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES / name)])
    return import_module(f"dlt_sinks_{name}")


def message(body):
    event = json.loads(body, parse_float=Decimal)
    return Deleted(event["key"]["id"]) if event["op"] == "delete" else event["row"]


def install(directory, name, module):
    """Make `module` the sink `name`, for whoever has `directory` on their path."""
    info = directory / f"dlt_sinks_{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: dlt-sinks-{name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[dlt_sinks]\n{name} = {module}\n")


class Receiver(Emulator):
    """Takes each `Idempotency-Key` once."""

    def __init__(self):
        super().__init__()
        self.bodies = {}

    def handle(self, request):
        self.bodies.setdefault(request.headers["idempotency-key"], request.content)
        return Response(200, {})

    def error_body(self, refusal, request):
        return {"error": refusal.message}

    def messages(self, table=None):
        return list(map(message, self.bodies.values()))


class Queue:
    def __init__(self, client, endpoint, name):
        self.client = client
        self.url = client.create_queue(QueueName=name, Attributes={"FifoQueue": "true"})["QueueUrl"]
        self.options = {"queue_url": self.url, "base_url": endpoint, "region": "us-east-1"}
        self._taken = []

    def messages(self, table=None):
        receive = {"QueueUrl": self.url, "MaxNumberOfMessages": 10}
        while found := self.client.receive_message(**receive).get("Messages"):
            self._taken += [message(one["Body"]) for one in found]
            handles = [
                {"Id": str(n), "ReceiptHandle": one["ReceiptHandle"]} for n, one in enumerate(found)
            ]
            self.client.delete_message_batch(QueueUrl=self.url, Entries=handles)
        return self._taken


@contextmanager
def moto_queue(monkeypatch, tmp_path):
    """A FIFO queue on loopback, with boto3 kept from every real credential and address."""
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "no-credentials"),
    }.items():
        monkeypatch.setenv(name, value)
    # Here, because they take seconds to import and most test runs need neither.
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        with closing(boto3.client("sqs", "us-east-1", endpoint_url=endpoint)) as client:
            queue = Queue(client, endpoint, "rows.fifo")
            yield queue
            client.delete_queue(QueueUrl=queue.url)
    finally:
        server.stop()
