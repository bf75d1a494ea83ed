"""What each of librdkafka's failures means for the run."""

from confluent_kafka import KafkaError

from dlt_sinks import Fatal, Rejected, SinkError, Uncertain

_FENCED = {
    KafkaError._FENCED,
    KafkaError.PRODUCER_FENCED,
    KafkaError.INVALID_PRODUCER_EPOCH,
}
_NO_TRANSACTIONS = "Grant it, or set transactions=False, which delivers at least once."
_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: (
        f"Write on the topic, and for transactions Read too. {_NO_TRANSACTIONS}"
    ),
    KafkaError.GROUP_AUTHORIZATION_FAILED: f"Read on the groups dlt-sinks/*. {_NO_TRANSACTIONS}",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (
        f"Write on the transactional ids dlt-sinks/*. {_NO_TRANSACTIONS}"
    ),
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "IdempotentWrite on the cluster. Grant it.",
}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}
_GONE = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


def translated(error: KafkaError, topic: str) -> SinkError:
    code, text = error.code(), error.str()
    if code in _FENCED:
        return Fatal(
            "the broker ended our transaction: either it expired, or a second writer of this "
            "stream took over. Nothing is lost. Stop the other writer, or lower `batch_size` or "
            "raise `timeout`, and run again."
        )
    if code in _DENIED:
        return Fatal(f"the broker denied access for {topic!r}. The sink needs {_DENIED[code]}")
    if code in _TOO_LARGE:
        return Rejected(
            f"the broker finds it larger than max.message.bytes of the topic {topic!r}, though it "
            "is within the producer's message.max.bytes"
        )
    if code == KafkaError.INVALID_RECORD:
        return Fatal(
            f"the broker refused the messages for {topic!r} ({text}). If the topic is compacted, "
            "give the resource a primary_key, or the sink a `key`."
        )
    if code in _GONE:
        return Fatal(f"the topic {topic!r} is gone. Create it, and run again.")
    if code == KafkaError.INVALID_TRANSACTION_TIMEOUT:
        return Fatal("`timeout` is over the broker's transaction.max.timeout.ms. Lower it.")
    return Uncertain(f"{error.name()}: {text}")
