"""The sink's own options."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class SlackOptions:
    """Checked when a load starts, so that dlt can discard a load without a token."""

    token: str | None = field(default=None, repr=False)
    channel: str | None = None
    webhook_url: str | None = field(default=None, repr=False)
    template: str | None = None
    thread_by: str | None = None
    digest: bool = False
    max_messages: int = 500
