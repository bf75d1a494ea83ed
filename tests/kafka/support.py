"""A topic of a test's own, and what a consumer sees in it."""

import json
from uuid import uuid4

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from dlt_sinks import sink


def read(servers, topic, isolation="read_committed"):
    """Every message, partition by partition."""
    settings = {"group.id": "reader", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": servers, "isolation.level": isolation, **settings})
    unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
    messages = []
    while unread:
        message = consumer.poll(30)
        if message.error() and message.error().code() == KafkaError._PARTITION_EOF:
            number = message.partition()
            _, end = consumer.get_watermark_offsets(TopicPartition(topic, number), timeout=30)
            if message.offset() >= end:
                unread.discard(number)
        else:
            assert not message.error()
            messages.append(message)
    consumer.close()
    return sorted(messages, key=lambda message: message.partition())


class Feed:
    def __init__(self, machine, servers):
        self.machine = machine
        self.servers = servers
        self.topic = f"topic-{uuid4().hex}"
        self.options = {"bootstrap_servers": servers, "topic": self.topic, "create_topic": True}
        self.admin = AdminClient({"bootstrap.servers": servers})

    def create(self, partitions=1, **config):
        config = {name.replace("_", "."): value for name, value in config.items()}
        self.admin.create_topics([NewTopic(self.topic, partitions, config=config)])[
            self.topic
        ].result()

    def sink(self, **options):
        return sink("kafka", **{**self.options, **options})

    def sync(self, rows, disposition="merge", key="id", columns=None, **options):
        return self.machine.finish(self.sink(**options), rows, disposition, key, columns=columns)

    def messages(self, isolation="read_committed"):
        return read(self.servers, self.topic, isolation)

    def pairs(self):
        """The key and the row of each message."""
        return [
            (m.key() and m.key().decode(), m.value() and json.loads(m.value(), parse_constant=int))
            for m in self.messages()
        ]

    def rows(self):
        return [row for _, row in self.pairs()]
