"""Faults peculiar to Airtable."""

from dlt_sinks.testing import Refuse, Request

THROTTLED = Refuse(429)
"""Too many requests a second. Airtable sends no `Retry-After`."""

QUOTA_SPENT = Refuse(
    429,
    code="PUBLIC_API_BILLING_LIMIT_EXCEEDED",
    message="API billing plan limit exceeded. You've reached the maximum number of requests "
    "allowed this month.",
)
"""The month's calls are used up. Only the body tells this from throttling."""

EXPIRED_ITERATOR = Refuse(422, code="LIST_RECORDS_ITERATOR_NOT_AVAILABLE")
"""The listing must start again. Use it as `fail(EXPIRED_ITERATOR, when=has_offset)`."""


def has_offset(request: Request) -> bool:
    """Whether the request asks for a page after the first."""
    return "offset" in request.query or (
        isinstance(request.body, dict) and "offset" in request.body
    )
