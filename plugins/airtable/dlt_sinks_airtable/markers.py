"""The two fields that say whose a record is, and what it was last sent."""

import re

SYNC_KEY, SYNC_HASH = MARKERS = ("_sync_key", "_sync_hash")


def stored(sync_key: str) -> str:
    """With a ^ before each capital, which no marker has of its own.

    An upsert may ignore letter case. The stream "Sales" must not take the records of "sales".
    """
    return re.sub(r"[A-Z]", r"^\g<0>", sync_key)


def restored(cell: str) -> str:
    return cell.replace("^", "")
