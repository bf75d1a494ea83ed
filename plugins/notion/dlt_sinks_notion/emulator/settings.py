"""Limits and quirks that a test may change."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone


@dataclass(eq=False, repr=False)
class Settings:
    """Attributes of the emulator, which may be set at any time."""

    read_lag: float = 0.0
    """Seconds before an API write shows in queries and block lists. Lowering it frees writes."""

    clock: Callable[[], datetime] = lambda: datetime.now(timezone.utc)
    """The source of created and edited times. A naive result counts as UTC."""

    case_sensitive: bool = False
    """Whether filters tell "a" from "A". Reports about Notion disagree."""

    supports_archive_status: bool = True
    """Whether queries accept `archive_status`, a recent addition."""

    reads_users: bool = True
    """Whether the integration has a capability to read users. Without one, it cannot list them."""

    reads_emails: bool = True
    """Whether that capability includes e-mail addresses. If not, users are listed without them."""

    reads_comments: bool = True
    """Whether the integration has the capability to read comments."""

    max_batch: int = 100
    """The most results in one reply. Lower it to get batches shorter than `page_size`."""

    largest_page: int = 100
    """A query for more rows than this at once gets a 503, as it does in a heavy database."""

    normalises_links: bool = False
    """Whether a link in a block reads back as a browser would spell it. Some report that."""

    result_cap: int = 10_000
    """The most results of one query, over all its batches."""

    row_limit: int = 250_000
    """The most untrashed rows in a data source."""

    schema_size_limit: int = 1_500_000
    """The most bytes in a schema. A property or an option takes about 100."""
