"""The modes and options that a sequence may start with. Each shapes the first file."""

from benchmarks.edits.features import mode, option
from benchmarks.edits.model import Record
from benchmarks.life.campaign import Wrong

APPENDS = ("append", "append with no key")
REPLACES = ("replace", "replace with no key")
KEYLESS = ("append with no key", "replace with no key")


@mode("merge")
def merge(team):
    team.sync.names_mode = team.choose.random() < 0.5


@mode("replace")
def replace(team):
    team.sync.mode = "replace"


@mode("append")
def append(team):
    team.sync.mode, team.place.appends = "append", True


@mode("append with no key", needs=("cursor",))
def append_with_no_key(team):
    append(team)
    team.sync.key, team.sync.names_mode = None, team.choose.random() < 0.5


# With no key, a changed row is another row. So this table gains its key before anything else.
@mode("replace with no key", on="records", needs=("table gains a key",))
def replace_with_no_key(team):
    team.sync.key, team.sync.mode = None, "replace"


@option("cursor", excludes=REPLACES)
def cursor(team):
    team.sync.cursor = "at"


@option("where")
def where(team):
    team.sync.least_size = 2


@option("where as a function", needs=("where",))
def where_as_a_function(team):
    team.sync.where_is_function = True


@option("query")
def query(team):
    team.sync.is_query = True


@option("fields")
def fields(team):
    team.sync.fields = ["id", "name", "stage", "size", "team"]


@option("two tables")
def two_tables(team):
    team.sync.tables = ("teams", "items")


@option("links", on="links", needs=("two tables",))
def links(team):
    team.sync.options["links"] = {"team": "teams"}


@option("write", on="people", excludes=(*APPENDS, *KEYLESS))
def write(team):
    team.sync.options["write"] = {
        "stage": team.choose.choice(["if_empty", "unless_null", "always"])
    }
    _leave_always_to_full_looks(team.sync.options)


@option("recheck_hours", excludes=("person copies a record",))
def recheck_hours(team):
    """No sequence lasts a day, so only a doubt about the ledger causes a full look."""
    team.sync.options["recheck_hours"] = 24
    _leave_always_to_full_looks(team.sync.options)


def _leave_always_to_full_looks(options):
    """The model expects `always` to act in every run, and between full looks it does not."""
    if "recheck_hours" in options and options.get("write") == {"stage": "always"}:
        options["write"] = {"stage": "unless_null"}


@option("update_only", on="tables", excludes=(*APPENDS, *KEYLESS))
def update_only(team):
    team.sync.options["update_only"] = True
    rows = [{"id": str(id_), "name": f"item {id_}"} for id_ in (1, 2, 3, 4)]
    team.place.add_peoples_table(rows)
    team.place.pin()
    for row in rows:
        team.model.states[int(row["id"])] = [Record(cells=row, sent={})]


@option("project")
def project(team):
    team.sync.project = "sales"


@option("shared ledger")
def shared_ledger(team):
    team.is_ledger_shared, team.ledger = True, team.root / "ledger" / "ledger.db"


@option("--env dev", excludes=("--env prod",))
def in_dev(team):
    """The whole sequence is dev's. The file's own target must stay empty."""
    team.env, team.places = "dev", {None: team.new_place(), "dev": team.place}


@option("--env prod")
def in_prod(team):
    team.env = "prod"


@option("target by name", on="named targets", excludes=("update_only", "webhook"))
def target_by_name(team):
    team.place.name_target("stock")


@option("template", on="messages")
def template(team):
    team.sync.style = team.choose.choice(["template", "blocks"])


@option("digest", on="messages")
def digest(team):
    team.sync.only_posts = team.sync.options["digest"] = True


# A webhook's address is a secret, so the file cannot give each environment its own.
@option("webhook", on="messages", excludes=("--env dev", "trial in dev", "lost ledger"))
def webhook(team):
    team.sync.only_posts = True
    team.place.use_webhook()


@option("baseline", on="messages")
def baseline(team):
    def take():
        if (outcome := team.attempt(baseline=True)).error:
            raise Wrong(f"the baseline failed: {outcome.error}")
        for id_, row in team.load().rows.items():
            if team.sync.wants(row):
                sent = team.place.values(team.sync, row)
                team.model.states[id_] = [
                    Record(None, sent, row["at"], row["region"], is_baseline=True)
                ]
        team.look()
        team.insert()

    team.before_next_run.append(take)
