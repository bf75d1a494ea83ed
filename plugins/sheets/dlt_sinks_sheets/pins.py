"""Make a write conditional, so that it applies only if its rows and columns have not moved.

Google writes cells by index and has no preconditions. But a `batchUpdate` applies whole or not at
all, and it fails if it creates developer metadata under an id that is in use. So a request that
deletes "the metadata with id 7, if it is on row 12", and then creates id 7, applies only if that
metadata was still on row 12. Three kinds of metadata use this:

- A *pin* is put on each row and column before a write, and the write checks it.
- The *turn* is a random value on the tab, which each request checks and replaces. So no request
  applies twice, or after a later one.
- The *receipt* is a value on the tab that each write replaces. It shows whether the write applied.
"""

import random
import secrets
from collections.abc import Sequence

from dlt_sinks.values import digest, fingerprint
from dlt_sinks_sheets.build import create_metadata, delete_metadata, span
from dlt_sinks_sheets.values import Json

Place = tuple[str, int]
"""A row or a column, such as `("ROWS", 12)`."""

_TURN, _RECEIPT = "dlt.turn", "dlt.last"
_MOST_LABELS = 100


class Pins:
    """Builds the parts of a `batchUpdate` that make a write to one tab conditional.

    The write fails if a row or a column has moved (the pins), or if the request is a repeat or
    comes after a later one (the turn, which locks nothing). The receipt shows whether it applied.
    """

    def __init__(self, tab: int) -> None:
        self.placed: dict[Place, int] = {}
        """The metadata id of each pin that the next write must check."""
        self.left_over: set[str] = set()
        """Digests of the changes that an earlier run wrote, and stopped before it had checked."""
        self._tab, self._key = tab, f"pin{tab:x}"
        self._stored: dict[int, str] = {}
        """The values of the tab's metadata by id, as Google last showed them."""
        self._past_turns: set[str | None] = set()
        self._receipt = ""

    def note(self, sheet: Json, is_write: bool) -> None:
        """Remember the turn and the receipt in Google's reply to a read or a write."""
        if is_write:
            self._past_turns.add(self._stored.get(self._id(_TURN)))
        self._stored = _values(sheet)

    def is_stale(self, sheet: Json) -> bool:
        """Return whether a read shows the tab as it was before one of this run's writes."""
        return _values(sheet).get(self._id(_TURN)) in self._past_turns

    def labels(self) -> set[str]:
        """Return the digests in the tab's receipt. Each names a change of the last write."""
        return set(self._stored.get(self._id(_RECEIPT), "").split()[1:])

    def was_unchecked(self, label: str) -> bool:
        """Return whether an earlier run stopped before it had checked the write with this label."""
        return bool(self.left_over) and _short(label) in self.left_over

    def has_landed(self) -> bool:
        """Return whether the tab, as Google last showed it, has the receipt of the last write."""
        return self._stored.get(self._id(_RECEIPT)) == self._receipt

    def move_to(self, places: Sequence[Place], checks_turn: bool = True) -> list[Json]:
        """Return the parts that replace the turn, remove all pins, and pin `places`."""
        *drop_turn, new_turn = self._replace(_TURN, secrets.token_hex(6), checks_turn)
        # A delete that matches nothing might fail, so there is always one pin to remove.
        spare = create_metadata(self._key, {"sheetId": self._tab})
        parts = [*drop_turn, spare, delete_metadata(metadataKey=self._key), new_turn]
        first = random.randrange(1, 2**31 - len(places))
        self.placed = {place: id_ for id_, place in enumerate(places, first)}
        pins = self.placed.items()
        return parts + [create_metadata(self._key, self._at(at), id_=id_) for at, id_ in pins]

    def guard(self, labels: Sequence[str] = ()) -> list[Json]:
        """Return the parts that fail if a pin has moved, and otherwise store a new receipt.

        `labels` name the changes in the write. The receipt keeps digests of a sample of them, so
        that after a crash the next run can tell whether the write reached the right rows.
        """
        parts = []
        for place, id_ in self.placed.items():
            parts.append(delete_metadata(metadataId=id_, metadataLocation=self._at(place)))
            parts.append(create_metadata(self._key, {"sheetId": self._tab}, id_=id_))
        sample = labels[:: len(labels) // _MOST_LABELS + 1]
        self._receipt = " ".join([secrets.token_hex(4), *map(_short, sample)])
        return parts + self.move_to([]) + self._replace(_RECEIPT, self._receipt, False)

    def _replace(self, key: str, value: str, is_checked: bool) -> list[Json]:
        """Return the parts that store the turn or the receipt.

        With `is_checked`, they fail unless the tab still has the value that was last seen.
        """
        id_ = self._id(key)
        parts = [create_metadata(key, {"sheetId": self._tab}, value, id_)]
        if known := self._stored.get(id_):
            check = {"metadataValue": known} if is_checked else {}
            parts.insert(0, delete_metadata(metadataId=id_, **check))
        return parts

    def _id(self, key: str) -> int:
        return int(digest([key, self._tab]), 16) % (2**31 - 1) + 1

    def _at(self, place: Place) -> Json:
        return {"dimensionRange": span(self._tab, *place)}


def _values(sheet: Json) -> dict[int, str]:
    held = sheet.get("developerMetadata", ())
    return {one["metadataId"]: one.get("metadataValue", "") for one in held}


def _short(label: str) -> str:
    return fingerprint(label)[:10]
