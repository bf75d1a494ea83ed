"""Describe one installed sink. This imports its SDK, so it is for a process of its own."""

import dataclasses
import json
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlt_sinks import hooks
from dlt_sinks.errors import SinkError
from dlt_sinks.kit.guarantees import Guarantee, guarantee
from dlt_sinks.model import Description
from dlt_sinks.plugin import Plugin, installed

_LIMITS = (
    *("batch_size", "max_batch_size", "concurrency", "requests_per_second"),
    *("max_attempts", "timeout", "settle_seconds", "on_delete"),
)


@dataclass(frozen=True, kw_only=True)
class OptionInfo:
    """One of a sink's own options."""

    name: str
    type: str
    required: bool
    secret: bool
    default: Any
    """Always `None` for a secret."""
    per_table: bool
    aliases: list[str]


@dataclass(frozen=True, kw_only=True)
class SinkInfo:
    """An installed sink. With an `error`, only its name, package and version are known."""

    name: str
    package: str = ""
    version: str = ""
    summary: str = ""
    guarantee: Guarantee | None = None
    """The best that its hooks allow. An option or a token's scopes may lower it."""
    hooks: list[str] = field(default_factory=list)
    options: list[OptionInfo] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)
    """Its values for the options that all sinks share."""
    error: str | None = None


def main(name: str, answer: str) -> None:
    """Write to a file, because a plugin may print."""
    try:
        found = _inspect(name)
    except SinkError as error:
        found = SinkInfo(name=name, error=str(error).removeprefix(f"{name}: "))
    except Exception as error:
        found = SinkInfo(name=name, error=f"describing it failed ({error!r}).")
    Path(answer).write_text(json.dumps(dataclasses.asdict(found), default=str), "utf-8")
    os._exit(0)  # without waiting for any thread that the plugin has started


def _inspect(name: str) -> SinkInfo:
    plugin = Plugin(name)
    description = plugin.description
    options = dataclasses.fields(description.options) if description.options else ()
    docstring = sys.modules[installed()[name].module].__doc__ or ""
    return SinkInfo(
        name=name,
        summary=docstring.strip().partition("\n")[0],
        guarantee=guarantee(plugin),
        hooks=list(filter(plugin.has, vars(hooks))),
        options=[_option(option, description) for option in options],
        defaults={limit: getattr(description, limit) for limit in _LIMITS},
    )


def _option(option: dataclasses.Field[Any], description: Description) -> OptionInfo:
    has_default = option.default is not dataclasses.MISSING
    kind = option.type.__name__ if type(option.type) is type else str(option.type)
    return OptionInfo(
        name=option.name,
        type=re.sub(r"\b(typing|collections\.abc)\.", "", kind),
        required=not has_default and option.default_factory is dataclasses.MISSING,
        secret=not option.repr,
        default=option.default if has_default and option.repr else None,
        per_table=option.name in description.table_options,
        aliases=[alias for alias, meant in description.aliases.items() if meant == option.name],
    )
