"""One table's place in Slack, and what its rows become."""

from dataclasses import dataclass

from dlt_sinks import ConfigError, Row, Table
from dlt_sinks.values import as_text, digest, similar_names
from dlt_sinks_slack.channels import Channel
from dlt_sinks_slack.errors import not_sent
from dlt_sinks_slack.options import SlackOptions
from dlt_sinks_slack.spans import Span
from dlt_sinks_slack.template import Template


@dataclass(frozen=True)
class Payload:
    """What a row says. It is the same in a digest, so switching `digest` resends nothing."""

    values: dict[str, str]
    """By field, for the default layout."""
    rendered: list[Span]
    """What the template made, if there is one."""
    thread: str | None


class Target:
    def __init__(self, table: Table, channel: Channel) -> None:
        self.options: SlackOptions = table.options
        if self.options.digest and self.options.thread_by:
            raise ConfigError("a digest has no threads. Remove `thread_by` or `digest`.")
        self.table = table
        self.channel = channel
        self.fields = [column.field for column in table.columns]
        # Options may call a column by either name.
        names = {c.name: c.field for c in table.columns} | {name: name for name in self.fields}
        template, thread_by = self.options.template, self.options.thread_by
        # A dropped table has no columns, and no rows to need them.
        self.template = Template(template, names) if template and names else None
        self.thread_by = _thread_field(thread_by, names) if thread_by and names else None
        self.thread_prefix = digest([table.name, table.stream])[:12]
        """Starts the tag of each of this sync's threads."""
        self.threads: dict[str, str] = {}
        """The `ts` of each thread's parent, by tag. Filled from history and from our posts."""
        self.is_readable = False
        """Whether the history was read, so that markers matter."""

    def payload(self, row: Row) -> Payload:
        if len(row) < len(self.fields):
            raise ConfigError("an edit in Slack rewrites the whole message. Remove `create_only`.")
        value = as_text(row[self.thread_by]) if self.thread_by else ""
        thread = self.thread_prefix + digest(value)[:20] if value else None
        if self.template:
            return Payload({}, self.template.render(row), thread)
        values = {field: text for field in self.fields if (text := as_text(row[field]))}
        return Payload(values, [], thread)


def _thread_field(name: str, names: dict[str, str]) -> str:
    found = {names[match] for match in similar_names(name, names)}
    if len(found) != 1:
        raise ConfigError(not_sent("thread_by", name, names))
    return found.pop()
