"""Foreign keys: links, lookups, and deletes that would cascade."""

import re

import dlt
import pytest

from dlt_sinks import report, sink, undo, verify
from tests.sql.support import accounts, changed, on, reasons
from tests.support.machine import fails


def _create_users(app, on_delete="RESTRICT", **rights):
    key = f"FOREIGN KEY (account_id) REFERENCES accounts (id) ON DELETE {on_delete}"
    columns = "id {serial}, login varchar(20) UNIQUE, account_id bigint"
    app.create("users", f"{columns}, {key}", **rights)


def _pipeline(app, **options):
    users = {
        "links": {"account": "accounts"},
        "fields": {"login": "login", "account": "account_id"},
    }
    tables = {"accounts": {"owns": "created"}, "users": users | options}
    tables = {name: own | {"table": app.named(name)} for name, own in tables.items()}
    destination = sink("sql", url=app.url, tables=tables, allow_shrink=True, on_reject="warn")
    return dlt.pipeline("sync", destination=destination)


def _sync_both(app, numbers, options=None, **users):
    rows = [{"login": login, "account": n and f"{n}@x.org"} for login, n in users.items()]
    resources = [
        dlt.resource(rows, name="users", primary_key="login"),
        dlt.resource(accounts(*numbers), name="accounts", primary_key="email"),
    ]
    (pipeline := _pipeline(app, **options or {})).run(resources, write_disposition="replace")
    return report(pipeline)


def _pairs(app):
    joined = "users u LEFT JOIN accounts a ON a.id = u.account_id"
    return dict(app.execute(f"SELECT login, seats FROM {joined}"))


def _follow_grants(app, reason):
    for statement in re.search(r"run: (.*?)\. To leave", reason)[1].split("; "):
        app.execute(statement)


@on("sqlite")
@pytest.mark.parametrize(
    ("advice", "seats"),
    [({"allow_overwrite": ["account"]}, 1), ({"write": {"account": "if_empty"}}, 2)],
)
def test_an_empty_ledger_stops_before_a_link_is_replaced(app, table, machine, advice, seats):
    def sync(**options):
        _sync_both(app, [1, 2], {"owns": "created", **options}, ann=1, bob=2, cy=None)

    _create_users(app)
    sync()
    machine.wipe()
    sync()  # equal links are no reason to stop
    app.execute("UPDATE users SET account_id = (SELECT id FROM accounts WHERE seats = 2)")
    machine.wipe()
    with fails("the ledger is empty", "overwrite 1 of", "login='ann', account_id", *advice):
        sync()
    assert _pairs(app) == {"ann": 2, "bob": 2, "cy": 2}
    sync(**advice)
    assert _pairs(app) == {"ann": seats, "bob": 2, "cy": 2}


def test_generated_ids_serve_links(app, table):
    _create_users(app)
    assert changed(_sync_both(app, [1, 2], ann=1, bob=2, cy=None)) == {"created": 5}
    assert _pairs(app) == {"ann": 1, "bob": 2, "cy": None}
    before = app.rows("accounts"), app.rows("users")

    outcome = _sync_both(app, [3], ann=3, cy=None)
    assert changed(outcome) == {"created": 1, "updated": 1, "deleted": 3}
    assert _pairs(app) == {"ann": 3, "cy": None}
    assert not verify(_pipeline(app)).drift
    undo(_pipeline(app))
    assert (app.rows("accounts"), app.rows("users")) == before


@pytest.mark.slow
@pytest.mark.parametrize("action", ["SET NULL", "CASCADE", "RESTRICT"])
def test_a_parent_may_leave_while_the_syncs_own_child_stays(app, table, action):
    _create_users(app, action)
    _sync_both(app, [1, 2], ann=1, bob=2)
    assert not reasons(_sync_both(app, [1], ann=1, bob=2))
    assert _pairs(app) == {"ann": 1, "bob": None} and app.column("accounts", "seats") == [1]
    _sync_both(app, [1, 2], ann=1, bob=2)
    assert _pairs(app) == {"ann": 1, "bob": 2}


@pytest.mark.slow
def test_rows_link_to_rows_of_their_own_table_and_leave_together(app, sync):
    key = "FOREIGN KEY (boss) REFERENCES staff (id) ON DELETE CASCADE"
    app.create("staff", f"id {{serial}}, name varchar(9) UNIQUE, boss bigint, {key}")
    app.audit("staff", "name")
    app.allow_deletes()
    rows = [{"name": n, "boss": boss} for n, boss in ["cb", "ba", ("a", None), ("z", None)]]
    options = {"key": "name", "into": "staff", "links": {"boss": "items"}}
    sync(rows, **options)
    pairs = app.execute("SELECT s.name, b.name FROM staff s JOIN staff b ON b.id = s.boss")
    assert dict(pairs) == {"c": "b", "b": "a"}
    app.fired("staff")
    assert changed(sync(rows[3:], **options)) == {"deleted": 3}
    assert app.fired("staff") == {("delete", name): 1 for name in "abc"}


@pytest.mark.slow
def test_foreign_keys_serve_lookups(app, sync):
    app.create("accounts", "id {serial}, email varchar(60)", rights=None)
    app.execute("INSERT INTO accounts (email) VALUES ('Ann@x.org'), ('two'), ('two')")
    _create_users(app)
    emails = {"a": "ann@x.org ", "b": "nobody", "c": "two", "d": None}
    rows = [{"login": login, "email": email} for login, email in emails.items()]
    options = {"into": "users", "lookups": {"email": "email"}}
    options["fields"] = {"login": "login", "email": "account_id"}
    if app.role:
        with fails("GRANT SELECT ON", "accounts"):
            sync(rows, key="login", **options)
        app.grant("SELECT", "accounts")
    assert sorted(reasons(sync(rows, key="login", **options))) == ["b", "c"]
    assert app.execute("SELECT login, account_id FROM users ORDER BY 1") == [("a", 1), ("d", None)]
    assert not verify(sync.pipeline(**options)).drift
    app.execute("UPDATE users SET account_id = 3 WHERE login = 'a'")
    assert [one.key for one in verify(sync.pipeline(**options)).drift] == [{"login": "a"}]


@pytest.mark.parametrize("action", ["CASCADE", pytest.param("SET NULL", marks=pytest.mark.slow)])
def test_a_delete_that_would_cascade_is_refused(app, table, sync, action):
    _create_users(app, action, rights="SELECT")
    sync(accounts(1, 2, 3))
    app.execute("INSERT INTO users (login, account_id) VALUES ('ann', 2)")
    [(key, reason)] = reasons(sync(accounts(1))).items()
    assert key == "2@x.org" and app.column("accounts", "seats") == [1, 2]
    assert all(word in reason for word in ("users", action, "on_delete='keep'", "allow_cascade"))
    assert _pairs(app) == {"ann": 2}
    assert changed(sync(accounts(1), allow_cascade=True)) == {"deleted": 1}
    assert _pairs(app) == ({} if action == "CASCADE" else {"ann": None})


@pytest.mark.slow
def test_a_delete_that_a_foreign_key_forbids_is_rejected_until_the_child_has_gone(app, table, sync):
    _create_users(app, rights=None)
    sync(accounts(1, 2, 3), "merge")
    app.execute("INSERT INTO users (login, account_id) VALUES ('ann', 2)")
    gone = {"gone": {"data_type": "bool", "hard_delete": True}}
    assert list(reasons(sync(accounts(2, 3, gone=True), "merge", columns=gone))) == ["2@x.org"]
    app.execute("DELETE FROM users")
    assert changed(sync(accounts(1), "merge", columns=gone)) == {"deleted": 1}


@pytest.mark.slow
@on("postgresql", "mysql")
def test_a_delete_is_refused_until_the_role_can_rule_out_a_cascade(app, sync):
    app.create("accounts", "id {serial}, email varchar(60) UNIQUE, name text, seats int")
    _create_users(app, "CASCADE", rights=None)
    sync(accounts(1, 2))
    for _ in range(2 if app.dialect == "mysql" else 1):  # MySQL first hides the child table
        reason = reasons(sync(accounts(1)))["2@x.org"]
        assert all(word in reason for word in ("GRANT", "on_delete='keep'", "allow_cascade"))
        assert len(app.rows("accounts")) == 2
        _follow_grants(app, reason)
    assert changed(sync(accounts(1))) == {"deleted": 1}


@pytest.mark.slow
@on("mysql")
def test_on_delete_keep_ends_a_refusal(app, sync):
    app.create("accounts", "email varchar(60) PRIMARY KEY, name text, seats int")
    sync(accounts(1, 2))
    assert reasons(sync(accounts(1)))
    assert not reasons(sync(accounts(1), on_delete="keep")) and len(app.rows("accounts")) == 2


@pytest.mark.slow
@on("postgresql")
def test_a_row_policy_may_hide_a_child(app, table, sync):
    _create_users(app, "CASCADE", rights="SELECT")
    sync(accounts(1, 2))
    app.execute("INSERT INTO users (login, account_id) VALUES ('ann', 2)")
    app.execute("ALTER TABLE users ENABLE ROW LEVEL SECURITY")
    _follow_grants(app, reasons(sync(accounts(1)))["2@x.org"])
    assert "would delete rows" in reasons(sync(accounts(1)))["2@x.org"]


@pytest.mark.slow
@on("postgresql")
def test_a_child_of_one_partition_is_seen(app, sync):
    app.execute(
        "CREATE TABLE accounts (email text PRIMARY KEY, name text, seats int) PARTITION BY LIST "
        "(email); CREATE TABLE others PARTITION OF accounts DEFAULT"
    )
    app.grant("SELECT, INSERT, UPDATE, DELETE", "accounts")
    app.create("users", "email text REFERENCES others ON DELETE CASCADE", rights="SELECT")
    sync(accounts(1, 2, 3))
    app.execute("INSERT INTO users VALUES ('2@x.org')")
    assert changed(sync(accounts(1))) == {"deleted": 1, "rejected": 1} and app.rows("users")
