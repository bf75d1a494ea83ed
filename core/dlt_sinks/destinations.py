"""Where dlt looks up `destination="<name>"`: one class for each installed sink."""

from importlib.metadata import entry_points
from typing import Any


def __getattr__(name: str) -> Any:
    # Loaded with every dlt pipeline on the machine, so it imports nothing but for a sink.
    if name == "Fanout":
        from dlt_sinks._fanout import Fanout

        return Fanout
    if name == "Sink" or (not name.startswith("_") and entry_points(group="dlt_sinks", name=name)):
        from dlt_sinks._dlt.destination import Sink, named_class

        if found := Sink if name == "Sink" else named_class(name):
            return found
    raise AttributeError(f"No sink {name!r} is installed.")
