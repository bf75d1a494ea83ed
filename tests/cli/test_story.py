"""Through the installed command."""

import os
import signal
import subprocess
import sys
import threading

from dlt_sinks.testing import Refuse
from tests.cli.support import RUN, SCRIPT, finish, names, start, write


def test_from_a_check_to_a_clean_verify(cli, service):
    def command(*arguments, code=0):
        return finish(start(*arguments), code)

    cli.configure(service)
    write()
    run = ("run", "items.csv", "--to", service.name, "--key", "id")
    assert "ok      credentials and target" in command("check", service.name)
    assert "create id='1'" in command(*run, "--dry-run")
    assert service.emulator.writes == []

    refusal = Refuse({"notion": 400, "airtable": 422}[service.name], message="not today")
    service.emulator.fail(refusal, when=lambda r: r.is_write and "three" in str(r.body), times=99)
    assert f"dlt-sinks failed --pipeline items_to_{service.name}" in command(*run, code=1)
    assert names(service) == ["one", "two"]
    assert "not today" in command("failed")
    service.emulator.clear_faults()
    command("replay")
    assert names(service) == ["one", "three", "two"]

    service.delete("items", 1)
    service.edit("items", 2, name="theirs")
    service.duplicate("items", 3)
    drift = command("verify", code=1)
    assert all(word in drift for word in ("deleted", "edited in name", "duplicated", "--repair"))
    assert command("verify", "--repair").count("Repaired.") == 3
    assert names(service) == ["one", "three", "two"]
    assert command("verify") == "3 records checked, 0 drifted.\n"


def test_ctrl_c_ends_quietly_and_the_same_command_carries_on(cli, site):
    write()
    writing, release = threading.Event(), threading.Event()

    def hold(request, moment):
        if moment == "before" and request.path == "/v1/pages":
            writing.set()
            release.wait(60)

    site.emulator.on_request = hold
    process = start(*RUN)
    assert writing.wait(60)
    os.kill(process.pid, signal.SIGINT)
    try:
        assert "Interrupted" in finish(process, code=130)
    finally:
        release.set()
    assert cli.json("status")["pipelines"][0]["runs"][-1]["outcome"] == "interrupted"
    cli(*RUN)
    assert names(site) == ["one", "three", "two"]


def test_help_imports_no_dlt_no_sdk_and_no_plugin():
    command = [sys.executable, "-X", "importtime", SCRIPT, "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert not imported & {"dlt", "sqlalchemy", "pydantic", "dlt_sinks_notion", "notion_client"}
    assert all(f" {name} " in done.stdout for name in ("run", "verify", "ledger", "dbt"))
