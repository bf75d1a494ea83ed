"""A subset of Airtable's formula language. Anything outside it is refused, never guessed at."""

from dlt_sinks_airtable.emulator.formula.compiler import cell_reader, compile_formula
from dlt_sinks_airtable.emulator.formula.functions import as_text

__all__ = ["as_text", "cell_reader", "compile_formula"]
