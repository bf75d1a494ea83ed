"""The sink's own limits on a body's size, which bound the time and memory that one row takes."""

from dlt_sinks import Rejected

_MOST = {"characters": 1_000_000, "lines": 50_000, "blocks": 10_000}


def check(count: int, what: str) -> None:
    if count > _MOST[what]:
        raise Rejected(f"the body has more than {_MOST[what]:,} {what}. Split it over several rows")
