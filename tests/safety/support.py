"""Plant a secret and look for it everywhere; and text that a service might take for more."""

import base64
import gzip
import json
import logging
import pickle
import re
import socket
import traceback
from contextlib import contextmanager
from urllib.parse import quote

import tomlkit
from dlt.common.configuration.container import Container
from dlt.common.configuration.specs.pluggable_run_context import PluggableRunContext

from dlt_sinks import plan, report, sink
from tests.support.releases import trace_text

SOURCES = ["argument", "environment", "secrets.toml"]
LOOKALIKES = [
    "<!channel> <@U123> @here <https://a.example|Open>",
    '=HYPERLINK("https://a.example", "x")',
    "'), TRUE(), FIND('\", {id}) \\",
    "{{ 7 * 7 }} {% raw %} ${HOME} %s %(id)s {0} :id $1 ?",
    "# *bold* _it_ `code` [Open](https://a.example) <b>&amp;</b> :smile:",
    "\x1b[2J\x1b]0;title\x07\x9b31m \u202egnp",
    "'; DROP TABLE records; -- \"",
    "a/b;c=d|e,f@g%2F",
]
# In names, dlt replaces dots and quotes. In a table's, it refuses much more.
NAMES = [re.sub(r"""[.'"]""", "_", text) for text in LOOKALIKES]
TABLE = "@here $x =1+1 `b` ; DROP TABLE x; -- \x9b2J"


class Plant:
    """Runs a sink with secret options, and keeps all that it leaves for anyone to read."""

    def __init__(self, machine, monkeypatch, capfd):
        self.machine = machine
        self.left = []
        self._monkeypatch = monkeypatch
        self._capfd = capfd
        self._runs = 0
        monkeypatch.setenv("RUNTIME__LOG_LEVEL", "DEBUG")

    def run(self, name, options, secrets, source):
        """Run a new pipeline. The run's error as text, or nothing."""
        self._runs += 1
        rows, how = [{"id": self._runs, "name": "one"}], {"table_name": f"t{self._runs}"}
        arguments = options | self._give(name, secrets, source)
        pipeline = self.machine.pipeline(sink(name, **arguments), f"p{self._runs}", progress="log")
        with self._logs():
            if self._runs <= 2:  # tests begin with a success and a failure
                self._attempt(lambda: plan(pipeline, rows, **how, primary_key="id"))
            error = self._attempt(lambda: pipeline.run(rows, **how, primary_key="id"))
        trace = pipeline.last_trace
        self._keep(report(pipeline), pipeline.destination, pipeline.state, trace.asdict())
        self.left += [trace_text(pipeline), pickle.dumps(trace).decode("latin-1")]
        return error

    def assert_hidden(self, *secrets, user="user"):
        texts = [*self.left, *self._capfd.readouterr(), *self._files()]
        assert any("|[DEBUG]|" in text or "DEBUG " in text for text in texts)
        for secret in secrets:
            basic = base64.b64encode(f"{user}:{secret}".encode()).decode()
            for spelling in {secret, quote(secret, safe=""), json.dumps(secret)[1:-1], basic}:
                found = [(text, text.find(spelling)) for text in texts if spelling in text]
                assert not [text[max(at - 150, 0) : at + 60] for text, at in found]

    def _give(self, name, secrets, source):
        if source == "environment":
            for option, value in secrets.items():
                text = value if isinstance(value, str) else json.dumps(value)
                self._monkeypatch.setenv(f"DESTINATION__{name}__{option}".upper(), text)
        elif source == "secrets.toml":
            (folder := self.machine.root / ".dlt").mkdir(exist_ok=True)
            (folder / source).write_text(tomlkit.dumps({"destination": {name: secrets}}))
            Container()[PluggableRunContext].reload(str(self.machine.root))
        return secrets if source == "argument" else {}

    def _attempt(self, action):
        try:
            self._keep(action())
        except Exception as error:
            self.left += traceback.format_exception(error)
            self._keep(*_chain(error))
            return str(error)
        return ""

    def _keep(self, *things):
        self.left += [spell(thing) for thing in things for spell in (str, repr)]

    @contextmanager
    def _logs(self):
        handler = logging.Handler()
        handler.emit = lambda record: self.left.append(
            f"{record.levelname} {record.name} {handler.format(record)}"
        )
        loggers = [logging.root, *map(logging.getLogger, list(logging.root.manager.loggerDict))]
        levels = [logger.level for logger in loggers]
        for logger in loggers:
            logger.setLevel(logging.DEBUG)
            logger.addHandler(handler)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
                logger.removeHandler(handler)

    def _files(self):
        for path in self.machine.root.rglob("*"):
            if path.is_file() and path.name != "secrets.toml":
                data = path.read_bytes()
                data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
                yield f"{path} {data.decode('latin-1')}"


def _chain(error):
    """Also the errors that a traceback leaves out, which an error tracker may not."""
    if error is not None:
        yield error
        yield from _chain(error.__cause__)
        if error.__context__ is not error.__cause__:
            yield from _chain(error.__context__)


@contextmanager
def dead_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def lookalike_rows():
    """Each text as a key, as a value and as a column's name."""
    return [{"id": text, "value": text, **dict.fromkeys(NAMES, "x")} for text in LOOKALIKES]
