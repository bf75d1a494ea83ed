import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "sinks" / "airtable.md"


def test_the_examples_run_as_they_stand(site, monkeypatch):
    for name, value in site.options.items():
        monkeypatch.setenv(f"DESTINATION__AIRTABLE__{name.upper()}", str(value))
    for code in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(code, {})
    assert site.column("name", "families") == {"RF00001": "5S_rRNA", "RF00005": "tRNA"}
    assert site.rows("RNA clans", by="Accession") == [{"Accession": "CL00001", "Name": "tRNA"}]
