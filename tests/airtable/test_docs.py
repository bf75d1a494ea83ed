from tests.support.docs import configure, run_examples


def test_the_examples_run_as_they_stand(site, monkeypatch):
    configure(monkeypatch, "airtable", site.options)
    run_examples("sinks/airtable")
    assert site.column("name", "families") == {"RF00001": "5S_rRNA", "RF00005": "tRNA"}
    assert site.rows("RNA clans", by="Accession") == [{"Accession": "CL00001", "Name": "tRNA"}]
