import re
from pathlib import Path

import pytest

from dlt_sinks_slack.emulator import SlackEmulator
from tests.support.services import UNPACED

PAGE = Path(__file__).parents[2] / "docs" / "fanout.md"


@pytest.mark.slow
def test_the_examples_run(notion, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with SlackEmulator() as slack:
        sections = {
            "notion": notion.options | {"target": notion.add_page("Data")},
            "slack": slack.options | {"channel": slack.add_channel("alerts")},
        }
        for name, options in sections.items():
            for option, value in (options | UNPACED).items():
                monkeypatch.setenv(f"DESTINATION__{name}__{option}".upper(), str(value))
        exec("".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)), {})
