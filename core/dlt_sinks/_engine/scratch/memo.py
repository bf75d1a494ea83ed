"""The memo: a cache from a raw row's digest to its key and hash. See `steps/recall.py`."""

import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from tempfile import TemporaryFile
from typing import IO

from dlt_sinks._engine.pages import LISTS, Scratch

_SCHEMA = """
CREATE TABLE memo (
    digest TEXT PRIMARY KEY ON CONFLICT IGNORE, key TEXT, sync_hash TEXT, row_digest TEXT
) WITHOUT ROWID;
"""
_FIND = """
SELECT asked.key, memo.key, sync_hash, row_digest
FROM json_each(?) AS asked CROSS JOIN memo ON digest = asked.value
"""

Remembered = tuple[str, str, str | None]
"""A row's key, its hash, and the digest that `Identified.row_digests` has for it."""


class Memo:
    """Looks rows up in the last load's memo, and builds this load's. Both are kept on disk."""

    def __init__(self, basis: str) -> None:
        self.basis = basis
        self._opened = ExitStack()
        self._old_rows = self._new_rows = self._new_pages = 0
        self._has_news = False

    def close(self) -> None:
        self._opened.close()

    def load(self, pages: Iterable[bytes]) -> None:
        """Load the last run's memo, from the bytes that `pages` yielded in that run."""
        for content in pages:
            page = LISTS.unpack(content)
            self._db.add("memo", page)
            self._old_rows += len(page)

    def find(self, digests: Sequence[str]) -> dict[int, Remembered]:
        """Return, by index in `digests`, each row's key, hash and digest from the last load."""
        found = self._db.run(_FIND, json.dumps(digests)) if self._old_rows else ()
        return {row[0]: row[1:] for row in found}

    def add(self, digests: Sequence[str], given: Sequence[Remembered], has_news: bool) -> None:
        """Add rows to this load's memo. `has_news` says that the last memo lacked some."""
        if digests:
            pickle.dump((digests, given), self._file, 5)
            self._new_rows += len(digests)
            self._new_pages += 1
            self._has_news |= has_news

    @property
    def has_changed(self) -> bool:
        return self._has_news or self._new_rows != self._old_rows

    def pages(self) -> Iterator[bytes]:
        """Yield this load's memo."""
        self._file.seek(0)
        for _ in range(self._new_pages):
            digests, given = pickle.load(self._file)
            page = LISTS.page(["key", "sync_hash", "row_digest"], given)
            yield LISTS.pack(page.plus({"digest": digests}))

    @cached_property
    def _db(self) -> Scratch:
        return self._opened.enter_context(closing(Scratch(_SCHEMA)))

    @cached_property
    def _file(self) -> IO[bytes]:
        """The temporary file of this load's memo. It is nameless, so unpickling from it is safe."""
        return self._opened.enter_context(TemporaryFile(prefix="dlt-sinks-"))
