import pytest

from dlt_sinks_slack.emulator import SlackEmulator
from tests.cli.conftest import cli  # noqa: F401
from tests.edits.support import Team, accounts, write_file
from tests.support import services


@pytest.fixture(params=["airtable", pytest.param("notion", marks=pytest.mark.slow)])
def team(request, cli):  # noqa: F811
    """A team whose syncs go to a service with records."""
    with services.running(request.param) as service:
        yield Team(cli, service)


@pytest.fixture
def slack(cli, monkeypatch):  # noqa: F811
    """Slack, with the channel #alerts, configured in the environment."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with SlackEmulator() as emulator:
        emulator.channel = emulator.add_channel("alerts")
        for name, value in (emulator.options | services.UNPACED).items():
            monkeypatch.setenv(f"DESTINATION__SLACK__{name}".upper(), str(value))
        yield emulator


@pytest.fixture
def feed(cli, slack):  # noqa: F811
    """Runs a sync to Slack with these keys, and returns what the command printed."""
    accounts()

    def run(*arguments, code=0, options=None, **keys):
        options = {"channel": "#alerts", "template": "{{ name }}", **(options or {})}
        write_file({"feed": {"source": "wh.db", "to": "slack", "options": options, **keys}})
        return cli("sync", *arguments, code=code).output

    return run
