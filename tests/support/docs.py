"""Run a page's examples as a reader would."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_examples(page):
    """The Python blocks of `docs/<page>.md`, in order. Return the names that they define."""
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert blocks
    names = {"__name__": "__main__"}
    exec("\n".join(blocks), names)
    return names


def configure(monkeypatch, sink, options):
    """Give a sink its options as a reader's own configuration would."""
    for name, value in options.items():
        monkeypatch.setenv(f"DESTINATION__{sink}__{name}".upper(), str(value))
