"""Print results, so that no text of a user's acts as markup or drives the terminal."""

import dataclasses
import json
import re
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from dlt_sinks.values import as_json, printable_lines


class Output:
    """Results go to `stdout`. Progress, warnings and errors go to stderr."""

    def __init__(self, as_json: bool, stdout: TextIO, stderr: TextIO) -> None:
        self.as_json = as_json
        self._stdout = stdout
        self.console = Console(file=stdout, markup=False, emoji=False, highlight=False)
        self.errors = Console(file=stderr, markup=False, emoji=False, highlight=False)

    def show(self, result: Any, text: object = None, **more: Any) -> None:
        """Print a dataclass or a dict with `more` as JSON; or else `text`, by default its own."""
        if self.as_json:
            fields = result if isinstance(result, dict) else dataclasses.asdict(result)
            # Not json.dumps, which knows no decimals or dates.
            spelt = re.sub(
                "[^ -~]", lambda found: json.dumps(found[0])[1:-1], as_json(fields | more)
            )
            print(spelt, file=self._stdout, flush=True)
        else:
            _print(self.console, result if text is None else text, "")

    def say(self, message: object, style: str = "") -> None:
        _print(self.errors, message, style)


def _print(console: Console, message: object, style: str) -> None:
    text = message if isinstance(message, Text) else Text(printable_lines(str(message)), style)
    # A pipe on Windows may lack a character.
    text.plain = text.plain.encode(console.encoding, "replace").decode(console.encoding)
    console.print(text, soft_wrap=True)
