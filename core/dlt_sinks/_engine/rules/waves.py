"""Order linked records, so that each is written after the records that it links to."""

from collections.abc import Collection, Mapping

from dlt_sinks.model import T


def waves(needs: Mapping[T, Collection[T]]) -> dict[T, int]:
    """Number the nodes in waves from 0, so that each comes after the nodes that it `needs`.

    For example, `{"a": ["b"], "b": []}` gives `{"b": 0, "a": 1}`.

    A link is ignored if it closes a cycle, or leads to a node that is not in `needs`.
    """
    wave: dict[T, int] = {}
    for root in needs:
        # Search depth first without recursion, since a chain may exceed Python's recursion limit.
        path = {} if root in wave else {root: iter(needs[root])}
        while path:
            node = next(reversed(path))
            waiting = (n for n in path[node] if n in needs and n not in wave and n not in path)
            if (following := next(waiting, None)) is not None:
                path[following] = iter(needs[following])
            else:
                del path[node]
                wave[node] = 1 + max((wave[n] for n in needs[node] if n in wave), default=-1)
    return wave
