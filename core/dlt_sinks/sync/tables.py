"""Which tables a load must look at, beside those that it has rows for."""

from dlt_sinks.ledger import Stream
from dlt_sinks.sync.model import Load, TableLoad
from dlt_sinks.sync.shape import links_of


def tables_to_sync(load: Load, stream: Stream) -> list[TableLoad]:
    places, asks = stream.latest_places(), load.plugin.can_look
    unfinished = [
        table
        for table in load.idle_tables
        if table.name in load.to_finish
        and (place := places.get(table.name))
        and (len(place.quarantine) or (asks and (place.intents() or place.watched())))
    ]
    tables = [table for table in [*load.tables, *unfinished] if load.settings.takes(table.name)]
    return with_linked(load, tables)


def with_linked(load: Load, tables: list[TableLoad]) -> list[TableLoad]:
    """These, the tables that link to them, and every table that any of those links to."""
    known = {table.name: table for table in load.all_tables}
    # dlt may not have seen a table, or have forgotten it, while the target holds its records.
    for name, options in load.settings.shared.tables.items():
        if options.get("links") and not load.similar_table(name):
            known[name] = TableLoad.unknown(
                name, load.id, load.settings.for_table(name).shared.links
            )
    chosen = {table.name: table for table in tables}
    for table in known.values():
        if chosen.keys() & set(links_of(table, load).values()) and load.settings.takes(table.name):
            chosen.setdefault(table.name, table)
    waiting = list(chosen.values())
    while waiting:
        for name in set(links_of(waiting.pop(), load).values()) - chosen.keys():
            chosen[name] = known.get(name) or TableLoad.unknown(name, load.id)
            waiting.append(chosen[name])
    return list(chosen.values())
