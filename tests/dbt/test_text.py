"""Only descriptions are Markdown, and none of them can spoil the rest of its page."""

from tests.dbt.support import CUSTOMERS

NAMES = ["__a__", "a\\|b\\", "`a`", " [a](b) ", "<br>", "a\nb", "&amp;", "~~a~~", "id", "ID"]
CELLS = {
    "`a|b` and a\\|b": "a|b and a|b",
    "a\\\nb\r\nc": "a\nb\nc",
    "Use:\n```sql\nselect *\n  from a_b\n```\n**then**": "Use:\nselect *\n  from a_b\nthen",
    "ends in \\": "ends in \\",
}


def cells(catalog):
    rows = catalog.blocks(CUSTOMERS, "table")[0]["children"][1:]
    return [["".join(i["plain_text"] for i in c) for c in row["content"]["cells"]] for row in rows]


def test_names_and_types_stay_text_and_descriptions_stay_in_their_cells(catalog):
    with catalog.editing("catalog") as relations:
        relations[CUSTOMERS]["columns"] = {name: {"name": name, "type": name} for name in NAMES}
    with catalog.editing() as nodes:
        nodes[CUSTOMERS]["columns"] = {
            f"c{n}": {"description": text} for n, text in enumerate(CELLS)
        } | {'"ID"': {"description": "Upper."}}
    catalog.sync("--documented-only")
    found = cells(catalog)
    assert [row[:2] for row in found[: len(NAMES)]] == [[name, name] for name in NAMES]
    assert [row[2] for row in found[len(NAMES) :]] == list(CELLS.values())
    columns = catalog.columns(CUSTOMERS)
    assert (columns["id"], columns["ID"]) == (
        ("id", "", ["not_null", "unique"]),
        ("ID", "Upper.", []),
    )


def test_a_description_that_leaves_a_block_open_swallows_nothing(catalog):
    texts = {
        CUSTOMERS: "~~~~\nopen",
        "model.shop.scored": "<!-- open",
        "model.shop.orders.v1": "- ```\n  open",
    }
    with catalog.editing() as nodes:
        for model, text in texts.items():
            nodes[model]["description"] = text
    catalog.sync("--no-columns", "--documented-only")
    for model in texts:
        headings = [block["text"] for block in catalog.blocks(model, "heading_2")]
        assert headings[:3] == ["Description", "Columns", "Code"]
        assert "open" in "".join(catalog.body(model)[:3])
