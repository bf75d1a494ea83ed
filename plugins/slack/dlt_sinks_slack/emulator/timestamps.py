"""A `ts` is a message's id and its time: seconds, a dot and exactly six digits."""

from datetime import datetime, timedelta, timezone

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def from_datetime(moment: datetime) -> int:
    """Microseconds since the epoch. A naive moment counts as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (aware - _EPOCH) // timedelta(microseconds=1)


def to_text(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, 1_000_000)
    return f"{seconds}.{fraction:06}"


def from_text(ts: str) -> int:
    """Like Slack, this misreads a seventh decimal: the time lands centuries ahead."""
    seconds, _, fraction = ts.partition(".")
    return int(seconds + fraction.ljust(6, "0"))
