"""Record keys, and the two markers left in the target. All three are stored formats."""

from typing import NamedTuple
from urllib.parse import quote, unquote

# A record's key starts with its kind, so that no two kinds collide.
KEYED = "k-"  # the row's idempotency key
CONTENT = "c-"  # a digest of a row that has no key
POSITION = "p-"  # a load, and a row's place in it
UNKNOWN = "u-"  # a digest of the rest of a row whose key cannot be had


def without_kind(key: str) -> str:
    return key[len(KEYED) :]


class Owner(NamedTuple):
    """Spells `_sync_key`: `<table>/<stream>/<key>/<number>`, each part percent-encoded."""

    table: str
    stream: str

    @property
    def table_prefix(self) -> str:
        return _joined(self.table)

    @property
    def prefix(self) -> str:
        return _joined(self.table, self.stream)

    def key_prefix(self, key: str) -> str:
        return _joined(self.table, self.stream, key)

    def sync_key(self, key: str, number: int) -> str:
        return f"{self.key_prefix(key)}{number}"


def _joined(*parts: str) -> str:
    return "".join([quote(part, safe="") + "/" for part in parts])


def read_sync_key(text: str) -> tuple[Owner, str, int] | None:
    """The owner, key and number in a marker, or `None` if it is not one."""
    parts = text.strip().split("/")
    if len(parts) != 4 or not parts[3].isdecimal():
        return None
    table, stream, key = map(unquote, parts[:3])
    return Owner(table, stream), key, int(parts[3])


class Stamp(NamedTuple):
    """Spells `_sync_hash`: `<content>[;row=<digest>][;group=<digest>][;adopted]`."""

    content: str = ""
    """A digest of the payload. Empty if unknown, and then it equals nothing."""
    row: str = ""
    """Under append, a digest of the source row, which outlasts a change of mapping."""
    group: str = ""
    """Shared by the versions of a key that came together, so that a crash can be resumed."""
    adopted: bool = False

    def __str__(self) -> str:
        return (
            self.content
            + (f";row={self.row}" if self.row else "")
            + (f";group={self.group}" if self.group else "")
            + (";adopted" if self.adopted else "")
        )

    @classmethod
    def read(cls, text: str) -> "Stamp":
        content, *rest = text.strip().split(";")
        parts = dict(part.partition("=")[::2] for part in rest)
        return cls(content, parts.get("row", ""), parts.get("group", ""), "adopted" in parts)
