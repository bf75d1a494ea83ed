"""A source that is large enough for Arrow reads exactly as it does cell by cell."""

import calendar
import logging
import re
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from itertools import count
from random import Random

import dlt
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dlt_sinks import ConfigError, fanout, run, sink
from dlt_sinks._dlt.batches import batch_rows
from dlt_sinks._dlt.rows import parquet_values
from dlt_sinks.sources import arrays, columns, contents, open_source, table
from dlt_sinks.sources.spellings import SPELLINGS
from tests.sources import untidy
from tests.sources.support import refused, rows, write
from tests.support.plugins import Outbox

SLOW = pytest.mark.slow


@pytest.fixture
def both_ways(monkeypatch):
    """Calls a function with every batch in lists, and then in Arrow. Returns the two results."""

    def call(function, block=20_000):
        results = []
        for few_rows in (10**9, 1):
            monkeypatch.setattr(table, "FEW_ROWS", few_rows)
            monkeypatch.setattr(contents, "BLOCK", block)
            results.append(function())
        return results

    return call


def reading(caplog, source, **options):
    caplog.clear()
    try:
        found = [
            {name: repr(value) for name, value in row.items()} for row in rows(source, **options)
        ]
    except ConfigError as error:
        found = str(error)
    return found, caplog.messages


def findings(cell):
    found = columns.read(cell, True)
    options = [one for one in columns._findings(cell, found) if isinstance(one, tuple)]
    return found.kind, options


@SLOW
@pytest.mark.parametrize("number", [n for n, one in enumerate(SPELLINGS) if not one.is_negated])
@settings(max_examples=8, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_the_grammar_reads_all_cells_of_a_spelling_alike(number, data):
    spelling = SPELLINGS[number]
    cell = st.from_regex(re.compile(spelling.pattern, re.ASCII), fullmatch=True).map(str.strip)
    cells = data.draw(st.lists(cell, min_size=6, max_size=6))
    assert [findings(one) for one in cells] == [findings(cells[0])] * 6
    assert findings(cells[0])[0] == spelling.kind
    for setting in {"decimal": ".,", "day_first": [True, False]}.get(spelling.option, [None]):
        if spelling.parse and spelling.setting in (None, setting):
            values = [columns.read(one, True).values for one in cells]
            expected = [one.get(setting, next(iter(one.values()))) for one in values]
            assert arrays.as_list(spelling.parse(pa.array(cells), setting)) == expected


def test_no_value_is_taken_for_plain_text():
    pieces = [
        *("1", "20", "2024", "1.5", "1,200", "٣", "\uff15", "\uff0e", "\u2212"),
        *"e-+()  \xa0.,/'$€%RxTZ",
        *("US$", "CHF", "kr"),
        *("5 Sept 2024", "2024-03-05", "13/03/2024", "Tues", "5th of May", "10:30", " at ", "p.m."),
        *(" EST", " (GMT+1)", "+0100 (CET)", "TRUE"),
    ]
    chance = Random(0)
    cells = {"".join(chance.choices(pieces, k=chance.randint(1, 4))).strip() for _ in range(8000)}
    cells = pa.array(sorted(cells - {""}))
    [plain] = [one for one in SPELLINGS if one.is_negated]
    taken = cells.filter(plain.matches(cells)).to_pylist()
    assert len(taken) > 1000
    assert [cell for cell in taken if findings(cell) != ("text", [])] == []


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=SLOW) for n in (1, 2))])
def test_every_spelling(seed, both_ways, caplog):
    source = untidy.delimited("items.csv", Random(seed), 150)
    options = untidy.OPTIONS[seed % 3]
    by_cell, by_column = both_ways(lambda: reading(caplog, source, **options))
    assert len(by_cell[0]) == 150
    assert by_column == by_cell


@pytest.mark.parametrize(
    "form",
    ["%d.%m.%Y", "%m/%d/%Y", "%d-%m-%Y %H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%F %T"],
)
def test_padded_dates_and_leap_days(form, both_ways, caplog):
    chance = Random(form)
    leap_days = [datetime(year, 2, 29, hour) for year in (1600, 1996, 2000) for hour in (0, 13)]
    moments = [*(untidy.moment(chance) for _ in range(150)), *leap_days]
    source = write("id,at\n" + "".join(f"1,{at:{form}}\n" for at in moments) + "2,\n")
    by_cell, by_column = both_ways(lambda: reading(caplog, source), 600)
    assert by_cell[0][-2]["at"].startswith("datetime.date")
    assert by_column == by_cell


def test_29_february_is_a_date_only_in_a_leap_year():
    years = range(1000, 3000)
    for form in ("{}-02-29", "29.02.{}", "2/29/{}"):
        cells = pa.array(map(form.format, years))
        found = zip(*(s.matches(cells).to_pylist() for s in SPELLINGS if s.parse), strict=True)
        assert list(map(any, found)) == list(map(calendar.isleap, years))


@pytest.mark.parametrize(
    ("usual", "late"),
    [
        *(("{}", late) for late in ('"1\n2"', "007", "1,5", "n/a", "1" * 16, "")),
        *(("{},50", late) for late in ("7", "1.234,50", "1.5", "1,234", "5 €")),
        *(("13.05.20{} 09:30", late) for late in ("13.05.2024", "05.13.2024 09:30", "1.5.2024")),
        ("13.05.20{}", "29.02.2023"),
    ],
)
def test_a_late_cell_in_another_spelling_is_noticed(usual, late, both_ways, caplog):
    cells = [usual.format(n) for n in range(10, 99)]
    source = write("id;v\n" + "".join(f"1;{cell}\n" for cell in [*cells, *cells, late, *cells]))
    by_cell, by_column = both_ways(lambda: reading(caplog, source), 200)
    assert by_column == by_cell


def test_decimal_commas_are_read_from_a_slice_of_a_column():
    [commas] = [one for one in SPELLINGS if one.setting == ","]
    cells = pa.array(["10,25", None, "2,5", None, "-3,75"])[2:]
    assert arrays.as_list(commas.parse(cells, ",")) == [Decimal("2.5"), None, Decimal("-3.75")]


def test_dates_and_times_leave_a_load_as_arrow_reads_them():
    moments = [datetime.min, datetime(1969, 12, 31, 23, 59, 59, 1), None, datetime.max]
    in_utc = pa.array(moments, pa.timestamp("us", "UTC"))
    batch = pa.record_batch({"at": in_utc, "day": [at and at.date() for at in moments]})[1:]
    for name in batch.schema.names:
        assert parquet_values(batch, name, is_json=False) == batch[name].to_pylist()


@SLOW
@pytest.mark.parametrize("kind", untidy.SPELLINGS)
def test_every_spelling_in_a_key(kind, both_ways, caplog):
    source = untidy.delimited("items.csv", Random(kind), 120, [kind])
    for key in (kind, f"{kind} mixed"):
        by_cell, by_column = both_ways(lambda key=key: reading(caplog, source, key=[key]), 2000)
        assert by_column == by_cell


@pytest.mark.parametrize(
    ("make", "name", "kind"),
    [
        (untidy.parquet, "items.parquet", "rows"),
        (untidy.json_lines, "items.jsonl", "columns"),
        pytest.param(untidy.delimited, "items.csv", "typed", marks=SLOW),
    ],
)
def test_a_sink_gets_the_same_values_and_digests(make, name, kind, both_ways):
    source, names = make(name, Random(0), 60), count()
    options = untidy.OPTIONS[1]
    by_cell, by_column = both_ways(
        lambda: untidy.outcome(source, kind, name=f"p{next(names)}", **options)
    )
    assert len(by_cell["changes"]) == 60, by_cell["said"]
    assert by_column == by_cell


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("1,x,y,", ["line 904", "4 cells"]),
        ("1", ["line 904", "1 cells"]),
        ("1,x,y", ["line 904", "'y' is in column 3"]),
        (" id,note,", ["line 904 repeats the header"]),
        ('1,"x"y,', ["line 904", "quote"]),
        ('1,"x,', ["line 904", "quote"]),
        ("1.0E+15,x,\n1.23457E+15,x,", ["line 904", "cut"]),
    ],
)
def test_a_fault_far_down_is_named_by_its_line(line, words, monkeypatch):
    monkeypatch.setattr(contents, "BLOCK", 3000)
    above = "".join(f'{n},"a\nb",\n\n' for n in range(300))
    with refused(*words):
        open_source(write(f"Title\n\nid,note,\n{above}{line}\n{above}"), key=["id"])


@pytest.mark.parametrize("block", [7, 50, 300])
def test_a_block_may_end_anywhere(block, both_ways, caplog):
    lines = ['1,"a\n\n""b"",\nc"', '2, "x,y"', '3,5" disk', "\ufeff4,\u2028z\x85", ",", "", '5,""']
    chance = Random(block)
    source = write("n,v\r\n" + "\r\n".join([*chance.choices(lines, k=400), "Total,"]))
    whole = reading(caplog, source)
    assert "looks like a total" in whole[1][0]
    assert both_ways(lambda: reading(caplog, source), block) == [whole, whole]


@pytest.mark.parametrize("cell", ["a ", "\ta", "a\x1f", "\xa0a", '"a\n"', '"\na"'])
def test_a_lone_padded_cell_far_down_is_trimmed(cell, both_ways):
    source = write("n,v\n" + "1,a\n" * 100 + f"1,{cell}\n")
    assert both_ways(lambda: {row["v"] for row in rows(source)}, 100) == [{"a"}, {"a"}]


def test_a_long_line_far_down_is_named_by_its_number(monkeypatch):
    monkeypatch.setattr(contents, "LONGEST_LINE", 100)
    with refused("line 502", "over 100 characters"):
        open_source(write("n,v\n" + "1,a\n" * 500 + "1," + "a" * 300 + "\n"))


def prices(name="items.csv"):
    return write("id;price\n" + "".join(f"{n};{n},50\n" for n in range(300)), name)


@pytest.mark.slow
def test_a_users_steps_and_a_warehouse_get_dicts(machine):
    outbox = Outbox()
    machine.run(
        sink(outbox), open_source(prices()).add_map(lambda row: {"twice": row["price"] * 2})
    )
    assert outbox.payloads[1]["twice"] == 3
    run(prices(), fanout(sink(Outbox()), dlt.destinations.duckdb("both.duckdb")), key="id")
    with duckdb.connect("both.duckdb") as link:
        assert link.sql("SELECT max(price) FROM items.items").fetchall() == [(Decimal("299.5"),)]


def test_dlt_has_nothing_to_warn_of():
    records = []
    logging.getLogger("dlt").addHandler(handler := logging.Handler())
    handler.emit = records.append
    try:
        assert run(prices(), sink(Outbox(batch_size=300)), key="id").created == 300
    finally:
        logging.getLogger("dlt").removeHandler(handler)
    assert [record.getMessage() for record in records] == []


def test_a_key_keeps_its_spelling_when_its_column_changes_type():
    outbox = Outbox()
    times = "at\n" + "".join(f"2024-03-05 {n // 60 + 1:02}:{n % 60:02}\n" for n in range(300))
    run(write(times), sink(outbox), key="at")
    outbox.take()
    run(write(times + "2024-03-06\n"), sink(outbox), key="at")
    assert outbox.take() == [("create", {"at": "2024-03-06"})]


@pytest.mark.slow
def test_parquet_declares_a_scale_and_the_type_of_an_empty_column():
    tables = []
    to = sink(Outbox(lambda batch: tables.append(batch.table)))

    def load(price):
        none = pa.nulls(300, pa.date32())
        pq.write_table(pa.table({"id": range(300), "price": price, "day": none}), "items.parquet")
        run("items.parquet", to, key="id")
        return [(c.type, c.precision, c.scale) for c in tables[-1].columns[1:]]

    assert load(pa.array(range(300), pa.timestamp("us")))[0] == ("timestamp", None, None)
    assert load(pa.array(range(300), pa.decimal128(36, 18))) == [
        ("decimal", 36, 18),
        ("date", None, None),
    ]


@pytest.mark.parametrize(
    "column", [pa.array([b"\xff"]).view(pa.string()), pa.array([3_000_000], pa.date32())]
)
def test_parquet_that_holds_no_python_value_is_refused(column):
    pq.write_table(pa.table({"v": column}), "items.parquet")
    with refused("cannot be read as Parquet"):
        open_source("items.parquet")


def test_parquet_with_a_long_value_that_repeats_is_read_in_small_batches():
    repeated = pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 100_000])
    pq.write_table(pa.table({"v": repeated}), "items.parquet", store_schema=False)
    assert batch_rows(pq.ParquetFile("items.parquet")) < 200


@SLOW
def test_a_small_file_loads_no_arrow():
    code = "import sys, dlt_sinks; dlt_sinks.run('items.csv', 'print'); print(*sys.modules)"
    write("id,price\n1,2.50\n")
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "pyarrow" not in done.stdout.split()
