"""Create the targets and fields that the plans need. These are a run's first writes."""

from collections.abc import Sequence
from dataclasses import replace

from dlt_sinks._engine.model import PLANNED
from dlt_sinks._engine.steps.bind import link, remember_ids
from dlt_sinks._engine.steps.locate import Locator
from dlt_sinks._engine.types.bound import Bound
from dlt_sinks._engine.types.plan import Plan
from dlt_sinks._engine.types.turns import each
from dlt_sinks.errors import Fatal


def provision(plans: Sequence[Plan]) -> dict[str, Bound]:
    """Create any missing targets and fields, and return each table's new `Bound`, by name."""
    tables = {bound.name: bound for bound in each(_provision_own, plans)}

    def with_link_fields(before: Bound) -> Bound:
        """Add the link fields, now that the targets which they lead to exist."""
        if not before.linked:
            return before
        bound = link(before, tables)
        lacks = bound.table != before.table or bound.service.new_fields(bound.target)
        return _provision(bound) if bound.ledger.address and lacks else bound

    return {bound.name: bound for bound in each(with_link_fields, tables.values())}


def _provision_own(plan: Plan) -> Bound:
    bound = plan.bound
    is_needed = plan.ops.total() or (bound.ledger.address is None and bound.source.rows)
    return _provision(bound) if is_needed else bound


def _provision(bound: Bound) -> Bound:
    service = bound.service
    with bound.stream.locating(bound.name):
        if bound.rules.partition.total > 1 and service.may_lack_something(
            bound.target, bound.exists
        ):
            bound = _located_again(bound)  # another worker may have just created the target
        made = bound.made_fields.union(service.new_fields(bound.target))
        with bound.ledger.writing():
            table, last_address = bound.table, bound.last_address
            target = service.provision(
                bound.target,
                lambda: service.prepare(table, last_address),
                bound.settings.doubt_seconds,
            )
            bound = replace(bound, target=target, is_provisioned=True, made_fields=made)
            return bound if bound.ledger.address else _note_new_target(bound)


def _located_again(bound: Bound) -> Bound:
    locator = Locator(bound.load, bound.service, bound.stream, bound.table)
    target, ledger, last_address = locator.locate_in_turn()
    if (ledger.id, ledger.address) == (bound.ledger.id, bound.ledger.address):
        ledger = bound.ledger
    ledger.set_mask(bound.ledger.mask)
    return replace(bound, target=target, ledger=ledger, last_address=last_address)


def _note_new_target(bound: Bound) -> Bound:
    if not (address := bound.address or (bound.load.is_dry_run and PLANNED)):
        raise Fatal("the plugin's `provision` must return the target that it made.")
    bound.ledger.built_at(address)
    return remember_ids(replace(bound, last_address=bound.address))
