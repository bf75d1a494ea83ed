"""A note in the pipeline's working directory: how its sink was made."""

import json
import logging
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import dlt

from dlt_sinks._dlt.backlog import write_whole
from dlt_sinks._engine.model import Setup
from dlt_sinks._ledger.database import absolute_url
from dlt_sinks.options import Settings, canonical, secret_names
from dlt_sinks.secrets import is_secret_name, secret_parameters, secret_parts
from dlt_sinks.values import dotted

FILE = "dlt_sinks.json"
_URL_WITH_LOGIN = re.compile(r"://[^/\s:]*:\S*@|https?://[^/\s]*@", re.I)

log = logging.getLogger("dlt_sinks")


@dataclass(kw_only=True)
class Memo:
    plugin: str | None
    """`None` if the sink was made from an object, or is the first of a fan-out."""
    sink: str
    stream: str
    folder: str
    """Where dlt found its config and secrets."""
    options: dict[str, Any]
    """Those given in code or by --set that are no secret."""
    withheld: list[str]
    """The options that the run had and that must be given again."""
    ledger_as_given: str | None
    ledger_file: str | None
    """The URL of a SQLite ledger, good in any folder."""

    @classmethod
    def read(cls, working_dir: str | Path) -> "Memo | None":
        try:
            saved = json.loads(Path(working_dir, FILE).read_text("utf-8"))
            return cls(**{one.name: saved[one.name] for one in fields(cls)})
        except (OSError, ValueError, TypeError, KeyError):
            return None  # the next load writes it anew

    def write(self, working_dir: str) -> None:
        try:
            write_whole(Path(working_dir, FILE), json.dumps(asdict(self), indent=1))
        except OSError as error:  # no reason to fail a load
            log.warning("Commands on past runs will not find this pipeline: %s", error)


def write_memo(pipeline: dlt.Pipeline, setup: Setup) -> None:
    _describe(pipeline.destination, setup, pipeline.run_context.run_dir).write(pipeline.working_dir)


def option_value(settings: Settings, name: str) -> Any:
    return getattr(settings.shared if hasattr(settings.shared, name) else settings.own, name)


def _describe(destination: Any, setup: Setup, folder: str) -> Memo:
    settings, ledger_file = setup.settings, absolute_url(setup.ledger)
    given = canonical(getattr(destination, "arguments", {}), settings.description)
    values = without_functions({name: option_value(settings, name) for name in given})
    options = {name: value for name, value in values.items() if _is_public(name, value, setup)}
    withheld = values.keys() - options.keys()
    # Without these a command would not fail, but turn to another ledger or another server.
    if ledger_file is None and "ledger" not in options:
        withheld.add("ledger")
    if settings.shared.base_url and "base_url" not in options:
        withheld.add("base_url")
    return Memo(
        plugin=getattr(destination, "installed_as", None),
        sink=settings.name,
        stream=setup.real_stream or setup.stream,
        folder=str(Path(folder).resolve()),
        options=options,
        withheld=sorted(withheld),
        ledger_as_given=settings.shared.ledger if ledger_file else None,
        ledger_file=ledger_file,
    )


def without_functions(value: Any) -> Any:
    if isinstance(value, Mapping):
        kept = {name: v for name, v in value.items() if isinstance(v, str) or not callable(v)}
        return {name: without_functions(v) for name, v in kept.items()}
    return value


def _is_public(name: str, value: Any, setup: Setup) -> bool:
    settings = setup.settings
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError):
        return False
    secrets = secret_names(settings.description)
    in_url = _URL_WITH_LOGIN.search(text) or secret_parameters(text)
    if name in secrets or in_url or setup.secrets.hide(text) != text:
        return False
    if name == "tables":
        tables = (canonical(options, settings.description) for options in value.values())
        return all(_is_public(*option, setup) for table in tables for option in table.items())
    if hasattr(settings.shared, name):  # its entries are named after columns, whatever they say
        return True
    entries = dotted(value) if isinstance(value, Mapping) else ()
    named_so = any(is_secret_name(entry) for entry, _ in entries)
    return not (named_so or any(secret_parts(value, whole=False)))
