"""Markdown as people write it, and the blocks that Notion then holds."""

import random
import re

import pytest

from dlt_sinks import RowsRejected
from tests.notion.support import document, is_append, is_create, paragraphs
from tests.support.machine import fails

URL = "https://docs.invalid/a"
LONG_URL = URL + "x" * 2000
EMOJI = "\U0001f600"

BODIES = {
    "# 1\n## 2\n### 3\n#### 4\n###### 6\nSeven\n=": [
        *("heading_1: 1", "heading_2: 2", "heading_3: 3"),
        *("heading_4: 4", "heading_4: 6", "heading_1: Seven"),
    ],
    "\ufeff# a\r\n\r\nb\r\nc  \r\nd<br>e\rf": ["heading_1: a", "paragraph: b c\nd\ne f"],
    "- a\n  1. b\n\n     c\n-\n- > d": [
        *("bulleted_list_item: a", "  numbered_list_item: b", "    paragraph: c"),
        *("bulleted_list_item", "bulleted_list_item", "  quote: d"),
    ],
    "1986. A year\n1987. Another": ["paragraph: 1986. A year", "paragraph: 1987. Another"],
    "- [ ] a\n- [x] b\n- [y] c\n- `[x]` d": [
        *("to_do: a", "to_do: b", "bulleted_list_item: [y] c", "bulleted_list_item: [x] d")
    ],
    "> a\n>\n> b\n> > c\n\n---": ["quote: a", "  paragraph: b", "  quote: c", "divider"],
    "```sql\nselect *\n\n  from t\n```\n\n    x\n\n```\n```": [
        *("code: select *\n\n  from t", "code: x", "code")
    ],
    "a | b\n-|-\n1\n|2|`x|y`|z\\|w|\n3|4||": [
        *("table", "  table_row: a | b", "  table_row: 1 | "),
        *("  table_row: 2 | x|y|z|w", "  table_row: 3 | 4"),
    ],
    "<div>\n__a__\n</div>\n\nList<int> &amp; <!-- c --> @here $x$": [
        *("code: <div>\n__a__\n</div>", "paragraph: List<int> & <!-- c --> @here $x$")
    ],
    f'[a](../b.md) [c](#d) [e]({LONG_URL}) [f]({URL} "g") []({URL}) [h]() [i](http://)': [
        f"paragraph: a (../b.md) c (#d) e ({LONG_URL}) f (g) {URL} h i (http://)"
    ],
    f"![a]({URL}) ![]({URL}) ![b](c.png) [![d]({URL}.svg)]({URL})": [
        f"paragraph: a {URL} b (c.png) d ({URL}.svg)"
    ],
    f"[a][used] b[^1]\n\n[used]: {URL}\n[spare]: {URL}2 'c'\n[^1]: Two words": [
        *("paragraph: a b[^1]", f"paragraph: [spare]: {URL}2 c", "paragraph: [^1]: Two words")
    ],
    "[" * 10_001 + "*a*": ["paragraph: " + "[" * 10_001 + "*a*"],
    " \n": [],
}


@pytest.fixture
def publish(site):
    def publish(*texts, **options):
        rows = [document(text, str(n)) for n, text in enumerate(texts)]
        return site.sync(rows, body="text", **options)

    return publish


def test_each_kind_of_markdown_lands_with_all_its_text(site, publish):
    publish(*BODIES)
    for n, body in enumerate(BODIES.values()):
        assert site.body(str(n)) == body


def test_emphasis_links_ticks_and_languages(site, notion, publish):
    publish(
        f"*a **b*** ~~c~~ [`d`]({URL}) <x@docs.invalid>\n\n- [x] e\n- [ ] f\n\n"
        "```PY\ng\n```\n```jinja\nh\n```\n```sql title=i\nj\n```\n\n|k|\n|-|"
    )
    text, done, undone, *codes, table = (b["content"] for b in notion.blocks(site.page_of("0")))
    styled = [
        (
            item["plain_text"],
            [s for s, on in item["annotations"].items() if on is True],
            item["href"],
        )
        for item in text["rich_text"]
        if item["plain_text"] != " "
    ]
    assert styled == [
        *(("a ", ["italic"], None), ("b", ["bold", "italic"], None)),
        *(("c", ["strikethrough"], None), ("d", ["code"], URL)),
        ("x@docs.invalid", [], "mailto:x@docs.invalid"),
    ]
    assert (done["checked"], undone["checked"], table["has_column_header"]) == (True, False, True)
    assert [(c["language"], [item["plain_text"] for item in c["caption"]]) for c in codes] == [
        *(("python", []), ("plain text", ["jinja"]), ("sql", ["sql title=i"]))
    ]


def test_more_than_100_blocks_or_table_rows_arrive_in_order(site, notion, publish):
    text, body = paragraphs(*range(101))
    publish(text, "|Column|\n|-|\n" + "".join(f"|{n}|\n" for n in range(100)))
    assert site.body("0") == body
    assert site.body("1") == ["table", *(f"  table_row: {n}" for n in ["Column", *range(100)])]
    assert sum(map(is_append, notion.requests)) == 3


def test_a_long_paragraph_or_query_is_one_block(site, publish):
    long = "a" + EMOJI * 1500
    publish(f"{long}\n```sql\n{'x' * 3000}\n```")
    assert site.body("0") == [f"paragraph: {long}", f"code: {'x' * 3000}"]


def test_nothing_is_cut_past_any_limit_of_a_request(site, notion, publish):
    wide = "|".join(f"w{n}" for n in range(130))
    texts = [
        "界" * 450_000,
        "```\n" + "\x01w1" * 80_000 + "\n```",
        "- " + "*w1* w2 " * 120 + "\n  - w3",
        "- w1\n" + "  - w2\n" * 250,
        ("- w1\n" + "  - w2\n" * 20) * 60,
        "".join(f"{'  ' * n}- w{n}\n" for n in range(70)),
        ">" * 150 + " w1",
        "- w1\n  - w2\n    - w3\n\n      |w4|\n      |-|\n      |w5|",
        f"{wide}\n{'-|' * 130}",
        "|w1|\n|-|\n" + f"|{'界' * 60_000}|\n" * 4,
        "|w1|\n|-|\n|" + f"[w2]({URL}) *w3* " * 60,
    ]
    publish(*texts)
    for n, text in enumerate(texts):
        assert words("\n".join(site.body(str(n)))) == words(text), n
    assert {request.status for request in notion.writes} == {200}


def words(text):
    return re.findall(r"w\d+|界", re.sub(r"\n *code: ", "", text))


def test_random_markdown_loses_no_word_when_written_or_rewritten(site, notion, publish):
    marks = [*"*_`[]()<>|#!\\~-", *" " * 6, *"\n" * 6, "\n\n", "\n- ", "\n  - ", "\n1. ", "\n> "]
    marks += ["\n```", "\n    ", "\n|a|b|\n|-|-|\n", "](", f"]({URL})", "\n- [x] ", "\r\n", "<b>"]
    chance = random.Random(1)
    texts = [[chance.choice(marks) + f"w{n} " * (n % 2) for n in range(60)] for _ in range(25)]
    publish(*map("".join, texts))
    for text in texts:
        for _ in range(5):
            text[chance.randrange(60)] = chance.choice(marks)
    publish(*map("".join, texts * 2))  # the second half is written afresh
    for n, text in enumerate(texts):
        rewritten, fresh = (notion.blocks(site.page_of(str(m))) for m in (n, n + len(texts)))
        assert set(words(repr(fresh))) == set(words("".join(text)))
        assert contents(rewritten) == contents(fresh)


def contents(blocks):
    return [(block["type"], block["content"], contents(block["children"])) for block in blocks]


def test_a_body_past_our_limits_is_refused_before_any_request(site, notion, publish):
    refused = {
        "x" * 1_000_001: "1,000,000 characters",
        "x\n" * 50_001: "50,000 lines",
        "***\n" * 10_001: "10,000 blocks",
        "|a|\n|-|\n" + "x" * 200_001: "out of the table",
    }
    with fails(*refused.values(), "'text'", error=RowsRejected):
        publish(*refused, "Good")
    assert site.column("id") == ["4"]
    assert sum(map(is_create, notion.requests)) == 1
