"""Notion's ids, from however people copy them."""

import re
from urllib.parse import urlsplit
from uuid import UUID

_ID = re.compile(r"(?:^|[/-])([0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/?$")


def read_id(text: str) -> str | None:
    """The id itself, or the one that ends a link's path. `v=` and `p=` name other things."""
    try:
        path = urlsplit(text.strip()).path
    except ValueError:
        return None
    found = _ID.search(path.lower())
    return str(UUID(found[1])) if found else None
