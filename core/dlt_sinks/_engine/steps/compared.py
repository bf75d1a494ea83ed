"""Decide which columns a delivered row is compared by, and find those that an older hash used.

An appended row, or one in a Slack digest, is sent again only if it has changed in the source. So
its hash has a digest of the source row, and a *signature* of the columns in that digest. If the
table has other columns by the time the row is read again, the signature gives the old ones.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, combinations

from dlt_sinks._engine.batches import Identified
from dlt_sinks._engine.pages import Page, Vector
from dlt_sinks._engine.types.bound import Bound
from dlt_sinks._ledger.formats import columns_signature
from dlt_sinks.model import source_columns
from dlt_sinks.values import digest

SHORT = 8
"""How many digits of a row's digest `SyncHash.src` keeps."""
_LONGEST_RUN = 20


def hash_parts(bound: Bound, page: Identified) -> Mapping[str, Vector | str]:
    """Return the `SyncHash` parts by which a row is recognised after an edit of its sync."""
    is_marked_append = bound.rules.appends and bound.tracking.writes_markers
    if not (is_marked_append or bound.format.is_notification):
        return {}
    columns = compared_columns(bound)
    signature = {"cols": columns_signature(columns)}
    if bound.rules.appends:  # its hash has a digest of the whole row already
        return signature
    rows = page.rows.take(page.good)
    origin = digest(bound.edit.now.origin)[:4] if bound.edit.now.reading else ""
    return signature | {"src": rows.layout.vector(short_digests(rows, columns)), "origin": origin}


def short_digests(rows: Page, columns: Iterable[str]) -> list[str]:
    """Return each row's `SyncHash.src`, given the columns to compare."""
    return [text[:SHORT] for text in rows.layout.values(rows.select(columns).fingerprints())]


@dataclass
class FormerColumns:
    """Finds the columns that a signature stands for."""

    bound: Bound
    _found: dict[str, list[str] | None] = field(default_factory=dict)

    def of(self, signature: str) -> list[str] | None:
        """Return the columns that have this signature, or `None` if no candidate has it."""
        if signature not in self._found:
            fitting = (one for one in self._candidates() if columns_signature(one) == signature)
            self._found[signature] = next(map(sorted, fitting), None)
        return self._found[signature]

    def _candidates(self) -> Iterator[Iterable[str]]:
        """Yield the column lists that the ledger has, and then guesses, for a lost ledger.

        A guess differs from today's list in one or two of the source's columns, or in a run of
        neighbouring ones. A column that has left the source cannot be guessed.
        """
        edit = self.bound.edit
        now, every = set(compared_columns(self.bound)), source_columns(self.bound.source.columns)
        yield now
        yield from (one.compared for one in (edit.was, *edit.inherited))
        yield from edit.known_columns
        lengths = range(1, _LONGEST_RUN + 1)
        runs = (every[at : at + n] for n in lengths for at in range(len(every) - n + 1))
        yield from map(now.symmetric_difference, chain(runs, combinations(every, 2)))


def compared_columns(bound: Bound) -> list[str]:
    """Return the columns to digest a row by: all for an append, else those a message can show."""
    columns = source_columns(bound.source.columns)
    unshown = () if bound.rules.appends else bound.needs.unneeded(columns)
    return [name for name in columns if name not in unshown]
