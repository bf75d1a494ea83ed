"""What tables do together because their records link to each other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from dlt_sinks.changes.markers import Stamp, read_links
from dlt_sinks.changes.waves import waves
from dlt_sinks.sync.by_row.table import RowSync
from dlt_sinks.sync.site import Site

Syncs = Mapping[str, RowSync]
Node = tuple[str, str]
"""A table and a key."""


def look_up_links(sync: RowSync, syncs: Syncs) -> None:
    """Have the ledger know both ends of every link of this table that the load may write."""
    links = sync.site.rules.links
    wanted = set(_linked((e.stamp for _, entries in sync.stage.entries() for e in entries), links))
    if sync.was_empty or any(syncs[table].outline.ops["create"] for table in links.values()):
        # Any record may be waiting for one of the new ones, and only its marker says so.
        sync.look_up_all()
        wanted |= set(_linked((record.stamp for _, record in sync.site.place.linking()), links))
    for table in sorted(set(links.values())):
        syncs[table].look_up({key for name, key in wanted if name == table})


def provision_links(sync: RowSync, sites: Mapping[str, Site]) -> None:
    """Add the link fields, now that the places they lead to exist."""
    site = sync.site
    before = site.table
    site.link(sites)
    plugin = site.service.plugin
    if site.place.address and (
        site.table != before or plugin.call("new_fields", target=site.target)
    ):
        site.provision()


def assign_waves(syncs: Syncs) -> int:
    """Spread the writes over waves, so that a link's record is there first. Return how many."""
    needs: defaultdict[Node, list[Node]] = defaultdict(list)
    for name, sync in syncs.items():
        for step in sync.stage.writes():
            if step.op == "create" or step.stamp.adopted:
                needs[name, step.key] += _linked([step.stamp], sync.site.rules.links)
    wave = waves(needs)
    last = max(wave.values(), default=0) + 1
    for name, sync in syncs.items():
        sync.stage.set_waves({key: n for (table, key), n in wave.items() if table == name}, last)
    return last + 1


def _linked(stamps: Iterable[Stamp], tables: Mapping[str, str]) -> Iterator[Node]:
    for stamp in stamps:
        for column, keys in read_links(stamp.links).items():
            if column in tables:
                yield from ((tables[column], key) for key in keys)
