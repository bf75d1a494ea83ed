"""The module in which dlt looks up `destination="<name>"`. It has a class for each sink."""

from importlib.metadata import entry_points
from typing import Any


def __getattr__(name: str) -> Any:
    # dlt imports this module for every pipeline on the machine, so it imports the rest of the
    # package only when a sink is asked for.
    if name == "Fanout":
        from dlt_sinks._fanout import Fanout

        return Fanout
    if name == "Sink" or (not name.startswith("_") and entry_points(group="dlt_sinks", name=name)):
        from dlt_sinks._dlt.destination import Sink, named_class

        if found := Sink if name == "Sink" else named_class(name):
            return found
    raise AttributeError(f"No sink {name!r} is installed.")
