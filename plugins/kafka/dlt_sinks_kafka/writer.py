"""One producer, and the transaction that holds a batch together with its receipt."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

if TYPE_CHECKING:
    from dlt_sinks_kafka.topics import Topic

_SETTINGS = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # Java's; the default puts most keys elsewhere
    "compression.type": "lz4",
    "linger.ms": 50,  # a flush does not wait for it
    "retry.backoff.ms": 20,  # the broker asks for a retry after every commit
}


class Part(NamedTuple):
    """Messages, with each one's index in its batch."""

    indexes: Sequence[int]
    values: Sequence[bytes | None]
    keys: Sequence[bytes | str | None]
    headers: Sequence[dict[str, str]] | None


class Writer:
    def __init__(
        self,
        make: Callable[[dict[str, Any]], Producer],
        topic: "Topic",
        name: str,
        group: Consumer | None,
        timeout: float,
    ) -> None:
        """Without a `group` to keep receipts in, it uses no transactions."""
        self.name = name
        self._topic = topic.name
        self._group = group
        self._timeout = timeout
        self._failures: list[KafkaError] = []
        milliseconds = int(timeout * 1000)
        settings = {**_SETTINGS, "message.max.bytes": topic.client_limit}
        if group is None:
            failures = self._failures
            settings |= {
                "message.timeout.ms": milliseconds,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: failures.append(error) if error else None,
            }
        else:
            settings |= {"transactional.id": name, "transaction.timeout.ms": milliseconds}
        self._producer = make(settings)
        if group is not None:
            self._producer.init_transactions(timeout)

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)

    @contextmanager
    def transaction(self, receipt: Callable[[], str]) -> Iterator[None]:
        producer = self._producer
        if self._group is None:
            yield
            # It returns once every message has a report, and failures are reports too.
            producer.flush()
            if self._failures:
                raise KafkaException(self._failures[0])
            return
        producer.begin_transaction()
        try:
            yield
            offset = TopicPartition(self._topic, 0, 0, receipt())
            group = self._group.consumer_group_metadata()
            producer.send_offsets_to_transaction([offset], group, self._timeout)
            producer.commit_transaction(self._timeout)
        except BaseException:
            # Readers wait for an open transaction. If this fails too, the next writer ends it.
            with suppress(KafkaException):
                producer.abort_transaction(min(self._timeout, 5))
            raise

    def write(self, part: Part) -> list[tuple[int, int]]:
        """Queue the messages. Return the index and size of each that is too large."""
        produce, topic, headers = self._producer.produce, self._topic, part.headers
        too_large = []
        queued: list[None] = []
        if headers is None:
            # In C, up to the first message that needs a second look.
            with suppress(BufferError, KafkaException):
                queued.extend(map(produce, repeat(topic), part.values, part.keys))
        for at in range(len(queued), len(part.values)):
            value, key = part.values[at], part.keys[at]
            while True:
                try:
                    if headers is None:
                        produce(topic, value, key)
                    else:
                        produce(topic, value, key, headers=headers[at])  # type: ignore[arg-type]
                except BufferError:  # the queue is full until some have been acknowledged
                    self._producer.flush(0.01)
                    continue
                except KafkaException as error:
                    if error.args[0].code() != KafkaError.MSG_SIZE_TOO_LARGE:
                        raise self._cause(error) from error
                    too_large.append((part.indexes[at], len(value or b"") + len(key or b"")))
                break
        self._producer.poll(0)
        return too_large

    def _cause(self, error: KafkaException) -> KafkaException:
        """A transaction that has failed refuses more messages, and only a commit says why."""
        if self._group is not None:
            try:
                self._producer.send_offsets_to_transaction(
                    [], self._group.consumer_group_metadata(), 0
                )
            except KafkaException as cause:
                return cause
        return error
