"""Keep a duplicate record from being deleted if people have added to it."""

from dataclasses import replace

from dlt_sinks._engine.rules.diff import Duplicate
from dlt_sinks._engine.types.bound import Bound
from dlt_sinks._engine.types.facts import Facts
from dlt_sinks.model import Record


def spare_additions(bound: Bound, facts: Facts) -> Facts:
    """Treat each duplicate that may hold people's work as a person's copy, which is not deleted.

    A duplicate is `untouched` if nobody has edited it. That misses work which is no edit, such as a
    comment on a Notion page, so the plugin's `has_additions` hook has the last word.
    """
    if not (facts.duplicates and bound.service.sees_additions):
        return facts

    def checked(one: Duplicate) -> Duplicate:
        if one.untouched and bound.service.has_additions(bound.target, Record(one.remote_id)):
            return one._replace(untouched=False)
        return one

    duplicates = {key: list(map(checked, some)) for key, some in facts.duplicates.items()}
    return replace(facts, duplicates=duplicates)
