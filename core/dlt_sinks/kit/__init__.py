"""Tools about plugins themselves: list the installed ones, and start a new one."""

from dlt_sinks.kit.catalog import list_sinks
from dlt_sinks.kit.inspection import OptionInfo, SinkInfo
from dlt_sinks.kit.scaffold import new_plugin

__all__ = ["OptionInfo", "SinkInfo", "list_sinks", "new_plugin"]
