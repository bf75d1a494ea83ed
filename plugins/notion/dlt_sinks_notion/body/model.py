"""The blocks that a page should have, and the size of each in a request."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dlt_sinks_notion.values import plain_text

Json = dict[str, Any]

BLOCK_BYTES = 400_000  # so that any one block fits a request


@dataclass(frozen=True)
class Block:
    type: str
    content: Json
    children: Sequence["Block"] = ()

    @cached_property
    def count(self) -> int:
        return 1 + sum(child.count for child in self.children)

    @cached_property
    def own_size(self) -> int:
        return size(self.request(children=[]))

    def request(self, children: Sequence["Block"] | None = None) -> Json:
        nested = [child.request() for child in (self.children if children is None else children)]
        return {self.type: {**self.content, "children": nested} if nested else self.content}

    @property
    def shape(self) -> tuple[str, int | None]:
        """The block's type and a table's width. No update can change these."""
        return self.type, self.content.get("table_width")

    @cached_property
    def words(self) -> tuple[Any, ...]:
        """The block's shape and unformatted text, for matching it with a block read from Notion."""
        texts = self.content.get("cells") or [self.content.get("rich_text")]
        return self.shape, *map(plain_text, texts), plain_text(self.content.get("caption"))

    @property
    def all_words(self) -> tuple[Any, ...]:
        return self.words, *(child.all_words for child in self.children)


def size(value: Any) -> int:
    """Return a value's bytes in a request, with a few to spare for the punctuation around it."""
    return len(json.dumps(value, ensure_ascii=False).encode()) + 20
