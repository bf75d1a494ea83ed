"""The marker `_sync_body`, which says which body a page has, and who wrote its blocks.

Its text is a stored format: `<digest>;by=<ids>[;keep=<ids>]`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from dlt_sinks.values import digest
from dlt_sinks_notion.body.model import Block


class Marker(NamedTuple):
    digest: str = ""
    """The digest of the body's blocks. It is empty while they are being written."""
    authors: tuple[str, ...] = ()
    """The integrations that have written this body. A block by anyone else is not the sink's."""
    keep: tuple[str, ...] = ()
    """The ids of top-level blocks that another program created with the same integration."""

    def __str__(self) -> str:
        keep = f";keep={','.join(self.keep)}" if self.keep else ""
        return f"{self.digest};by={','.join(self.authors)}{keep}"

    @classmethod
    def read(cls, text: str) -> "Marker":
        content, *rest = text.strip().split(";")
        lists = {
            name: tuple(filter(None, ids.split(",")))
            for name, _, ids in (part.partition("=") for part in rest)
        }
        return cls(content, lists.get("by", ()), lists.get("keep", ()))

    def describes(self, blocks: Sequence[Block]) -> bool:
        return self.digest == digest_of(blocks) or not (blocks or self.authors)


def digest_of(blocks: Sequence[Block]) -> str:
    return digest([block.request() for block in blocks])
