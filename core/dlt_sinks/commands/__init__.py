"""What every command shares, those of plugins too. Importing it does not import dlt."""

from dlt_sinks.commands.arguments import JsonOption, SetOption, parse_settings
from dlt_sinks.commands.bars import progress_bar
from dlt_sinks.commands.failures import command
from dlt_sinks.commands.output import Output
from dlt_sinks.values import printable, printable_lines

__all__ = [
    "JsonOption",
    "Output",
    "SetOption",
    "command",
    "parse_settings",
    "printable",
    "printable_lines",
    "progress_bar",
]
