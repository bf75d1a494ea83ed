"""With `private`, no message about a source quotes one of its cells."""

from pathlib import Path

import pytest

from tests.privacy.support import write_file

FILES = {
    "stray.csv": "id,salary\n1,10\n2,20\n3,30\n4,SECRET\n",
    "long.csv": "id,salary\n1,10\nSECRET,20,5\n3,30\n",
    "broken.jsonl": '{"id": 1, "salary": 10}\n{"id": 2, "salary": SECRET}\n',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("command", ["sync", "run"])
def test_a_message_gives_the_line_and_not_the_cell(cli, caplog, name, command):
    def messages(**options):
        write_file({"staff": {"source": name, "key": "id", "to": "print", "options": options}})
        flags = [f"--set={option}={value}" for option, value in options.items()]
        arguments = [name, "--to", "print", "--key", "id", *flags] if command == "run" else []
        caplog.clear()
        done = cli(command, *arguments, "--dry-run", code=0 if name == "stray.csv" else 1)
        return done.stderr + caplog.text

    Path(name).write_text(FILES[name])
    hidden = messages(private="salary")
    assert ("SECRET" in hidden, "***" in hidden, "line " in hidden) == (False, True, True)
    assert "SECRET" in messages()
