"""The definition of one table of a sync, as the ledger stores it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from dlt_sinks._definition.functions import ValueDescription
from dlt_sinks._definition.listing import Reading
from dlt_sinks.model import Description
from dlt_sinks.options import LOCALE_OPTIONS, Settings
from dlt_sinks.secrets import Secrets
from dlt_sinks.values import digest, similar_names

SHAPING_OPTIONS = (
    *("fields", "key", "links", "create_only", *LOCALE_OPTIONS),
    *("write", "update_only", "match", "lookups"),
)
"""The shared options, other than `where`, that decide what a record holds."""
OPAQUE = "a function that cannot be compared"
_LONGEST_SHOWN = 2000
_UNSET = Settings("", Description(), {}).shared


@dataclass(frozen=True, kw_only=True)
class Definition:
    """What produces a table's records. A part that is `None` is unknown, and is not compared.

    It is a stored format, and holds no secret.
    """

    reading: Reading | None = None
    options: Mapping[str, str] | None = None
    """The options that shape its records, each as text."""
    where: str | None = None
    """The expression, a digest of the function, `OPAQUE`, or empty."""
    constants: str | None = None
    """A digest of the fixed values that the sink adds to every record. Empty if it adds none."""
    is_sent: bool = True
    """False if `only` leaves the table out."""
    key: list[str] | None = None
    mode: str | None = None
    columns: list[str] | None = None
    target: Mapping[str, str] | None = None
    """The plugin's other options, each as text. Some of them choose the target."""

    # Kept for later runs, and not compared.
    listed_as: str = ""
    """Its name in the file."""
    folder: str = ""
    states_mode: bool = True
    has_own_options: bool = False
    """Whether the option `tables` has an entry for it."""
    fields: Mapping[str, str] = field(default_factory=dict)
    """The field of each column that is sent."""
    compared: list[str] = field(default_factory=list)
    """For notifications, the columns in which a change has a row posted again."""
    first_constants: str = ""
    """The first stored value of `constants`. It applies to each record whose hash names none."""
    former_columns: list[list[str]] = field(default_factory=list)
    """Each earlier value of `columns`, oldest first."""
    is_reshaped: bool = False
    """On an append: an edit may have changed how delivered rows look when they are read again."""

    @classmethod
    def of_options(cls, settings: Settings, table: str, **more: Any) -> "Definition":
        """Return the definition as far as a sink's options give it, with `more` of its parts."""
        own, secrets = settings.for_table(table), Secrets(settings.secrets())
        description, written = own.description, settings.written
        by_plugin = {name: _spell(value, secrets, written) for name, value in own.public().items()}
        shaping = {*description.table_options, *description.column_options}
        shared = ((name, getattr(own.shared, name)) for name in SHAPING_OPTIONS)
        return cls(
            options={
                name: _spell(v, secrets, written)
                for name, v in shared
                if v != getattr(_UNSET, name)
            }
            | {name: text for name, text in by_plugin.items() if name in shaping},
            target={name: text for name, text in by_plugin.items() if name not in shaping},
            where=_spell_where(_as_written(own.shared.where, written)),
            constants=digest(description.constants)[:8] if description.constants else "",
            has_own_options=bool(similar_names(table, settings.shared.tables)),
            is_sent=settings.takes(table),
            **more,
        )

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Definition":
        return cls(**{one.name: stored[one.name] for one in fields(cls) if one.name in stored})

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def appeared(self) -> set[str]:
        """The columns that the table has gained since its first load."""
        first = self.former_columns[0] if self.former_columns else self.columns
        return set(self.columns or ()).difference(first or ())

    @property
    def known_columns(self) -> list[list[str]]:
        """The lists of columns that this table's rows may have been digested by, newest first."""
        lists = [self.columns, [*self.fields], *reversed(self.former_columns)]
        return [one for one in lists if one]

    @property
    def origin(self) -> list[str]:
        """The source together with its table or query: which rows the sync is about."""
        return [(self.reading or {}).get(part, "") for part in ("source", "table", "query")]


def _as_written(value: Any, written: Mapping[str, str]) -> Any:
    """Return an option's value with its `${VARIABLE}` references put back, unexpanded.

    `written` maps each expanded string to the string that syncs.yml has.
    """
    if isinstance(value, dict) and written:
        return {name: _as_written(item, written) for name, item in value.items()}
    if isinstance(value, list | tuple) and written:
        return [_as_written(item, written) for item in value]
    return written.get(value, value) if isinstance(value, str) else value


def _spell(value: Any, secrets: Secrets, written: Mapping[str, str]) -> str:
    """Return an option's value as JSON, or as a digest if it is long or is no JSON."""
    try:
        text = secrets.hide(
            json.dumps(_as_written(value, written), sort_keys=True, ensure_ascii=False)
        )
    except (TypeError, ValueError):
        text = secrets.hide(repr(ValueDescription(value).parts))
        return f"<{digest(text)[:12]}>"
    return text if len(text) <= _LONGEST_SHOWN else f"<{digest(text)[:12]}>"


def _spell_where(where: object) -> str:
    if where is None or isinstance(where, str):
        return str(where or "")
    described = ValueDescription(where)
    return OPAQUE if described.opaque else f"<function {digest(repr(described.parts))[:12]}>"
