"""Split a table's keys among parallel workers."""

import re
from typing import Any, NamedTuple

from dlt_sinks.values import as_text, bucket

_CARRIES_BUCKET = re.compile(r"[0-9a-f]{8}_[0-9a-f]{24}")  # a `key_digest`, led by its bucket


class Partition(NamedTuple):
    """One worker's share of a table's keys: share `number` of `total`, counting from 0."""

    number: int
    total: int

    def owns(self, key: Any) -> bool:
        """Return whether a row belongs to this partition.

        `key` is the value of the row's only key column, or the row's idempotency key.
        """
        if self.total == 1:
            return True
        text = as_text(key)
        digits = text[:8] if _CARRIES_BUCKET.match(text) else bucket(text)
        return int(digits, 16) % self.total == self.number

    @property
    def tag(self) -> str:
        """A prefix that puts any idempotency key into this partition. Empty if `total` is 1."""
        return "" if self.total == 1 else f"{self.number:08x}_{0:024}-"

    def __str__(self) -> str:
        return "" if self.total == 1 else f"{self.number}-of-{self.total}"


WHOLE = Partition(0, 1)
