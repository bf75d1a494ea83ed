"""Convert a `sync_key` to the text of its cell, and back. This is a stored format."""

import re


def to_cell(sync_key: str) -> str:
    """Return the cell for a marker: it has a ^, which no marker holds, before each capital.

    An upsert may ignore letter case. The stream "Sales" must not take the records of "sales".
    """
    return re.sub(r"[A-Z]", r"^\g<0>", sync_key)


def from_cell(cell: str) -> str:
    return cell.replace("^", "")
