"""Message metadata."""

import json
import re

from dlt_sinks_slack.emulator.arguments import Arguments
from dlt_sinks_slack.emulator.errors import ApiError
from dlt_sinks_slack.emulator.model import Json

_EVENT_TYPE = re.compile(r"[A-Za-z0-9_-]{1,255}")

_DISCARDED: Json = {
    "warning": "invalid_metadata_schema",
    "response_metadata": {"warnings": ["invalid_metadata_schema"]},
}


def parse(args: Arguments, size_limit: int, held: Json | None = None) -> tuple[Json | None, Json]:
    """The metadata that a message with `held` will now have, and any warning for the reply."""
    if "metadata" not in args:
        return held, {}
    given = args.structure("metadata", "invalid_metadata_format")
    if not isinstance(given, dict):
        raise ApiError("invalid_metadata_format")
    compact = json.dumps(given, separators=(",", ":"), ensure_ascii=False)
    if len(compact.encode(errors="replace")) > size_limit:
        raise ApiError("metadata_too_large")
    match given:
        case {"event_type": str(kind), "event_payload": dict(payload)} if _EVENT_TYPE.fullmatch(
            kind
        ):
            return {"event_type": kind, "event_payload": payload}, {}
    return (held, _DISCARDED) if given else (None, {})
