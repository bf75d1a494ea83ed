"""Find a table's topic, or make it."""

import re
import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from dlt_sinks import ConfigError, Fatal, Retry, Table
from dlt_sinks_kafka import avro
from dlt_sinks_kafka.cluster import Cluster
from dlt_sinks_kafka.errors import translated
from dlt_sinks_kafka.options import KafkaOptions

_CLIENT_LIMIT = 1_000_000  # librdkafka's own default
_BATCH_OVERHEAD = 100
_CONFIG_SECONDS = 1


@dataclass(frozen=True, kw_only=True)
class Topic:
    name: str
    table: Table
    address: str | None = None
    """With the topic's id, so that one made anew is filled anew. `None` until it exists."""
    client_limit: int = _CLIENT_LIMIT
    topic_limit: int | None = None
    schema: dict[str, Any] | None = None
    schema_id: int | None = None

    @property
    def options(self) -> KafkaOptions:
        options: KafkaOptions = self.table.options
        return options

    def too_large(self, size: int) -> str:
        topic_limit = f"{self.topic_limit:,}" if self.topic_limit else "unknown"
        return (
            f"the message has {size:,} bytes. The producer's message.max.bytes is "
            f"{self.client_limit:,}, and the topic's max.message.bytes is {topic_limit}"
        )


def locate(cluster: Cluster, table: Table) -> Topic:
    options: KafkaOptions = table.options
    name = options.topic or table.name
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ConfigError(
            f"{name!r} cannot be a topic's name. Set `topic` to letters, digits, '.', '_' and '-'."
        )
    schema = avro.schema(table) if options.format == "avro" else None
    metadata = cluster.metadata(name)
    if error := metadata.topics[name].error:
        if error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise translated(error, name)
        if not options.create_topic:
            raise ConfigError(
                f"the topic {name!r} does not exist. Create it, or set create_topic=True."
            )
        return Topic(name=name, table=table, schema=schema)
    config = _config(cluster, name)
    if "compact" in config.get("cleanup.policy", "") and table.columns and not table.key:
        raise ConfigError(
            f"the topic {name!r} is compacted, so it takes only rows with a key. "
            "Give the resource a primary_key, or the sink a `key`."
        )
    limit = int(config.get("max.message.bytes", 0)) or None
    within = min(_CLIENT_LIMIT, max(limit - _BATCH_OVERHEAD, 1000)) if limit else _CLIENT_LIMIT
    return Topic(
        name=name,
        table=table,
        address=f"{metadata.cluster_id}/{name}/{_id(cluster, name)}/{options.format}",
        client_limit=int(cluster.settings.get("message.max.bytes", within)),
        topic_limit=limit,
        schema=schema,
    )


def create(cluster: Cluster, topic: Topic) -> Topic:
    config = {"cleanup.policy": "compact"} if topic.table.key else {}
    new = NewTopic(topic.name, topic.options.topic_partitions or -1, config=config)
    try:
        cluster.admin.create_topics([new], request_timeout=cluster.timeout)[topic.name].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise Fatal(
                f"the broker would not create the topic {topic.name!r} ({error.args[0].str()}). "
                "Create it by hand."
            ) from error
    time.sleep(0.05)  # brokers hear of it from the controller
    if (made := locate(cluster, topic.table)).address is None:
        raise Retry(reason=f"the new topic {topic.name!r} does not show yet")
    return made


def _id(cluster: Cluster, name: str) -> str:
    asked = cluster.admin.describe_topics(TopicCollection([name]), request_timeout=cluster.timeout)
    try:
        return str(asked[name].result().topic_id)
    except KafkaException as error:
        raise translated(error.args[0], name) from error


def _config(cluster: Cluster, name: str) -> dict[str, str]:
    """Empty if we may not read it. It only makes refusals earlier and clearer."""
    resource = ConfigResource(ResourceType.TOPIC, name)
    try:
        asked = cluster.admin.describe_configs([resource], request_timeout=_CONFIG_SECONDS)
        return {key: entry.value or "" for key, entry in asked[resource].result().items()}
    except KafkaException:
        return {}
