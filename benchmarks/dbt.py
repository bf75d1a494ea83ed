"""Requests and peak memory of the dbt catalog, for generated projects of two sizes."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import dlt

from benchmarks.common import empty_disk, in_own_process, peak_megabytes
from dlt_sinks import report, sink
from dlt_sinks_notion.dbt import dbt_catalog, sink_options
from dlt_sinks_notion.emulator import NotionEmulator

SIZES = (200, 2000)
COLUMNS = 5


def generate(folder: Path, count: int) -> None:
    """Artifacts in which each model has five columns, and depends on up to two earlier ones."""
    nodes, relations = {}, {}
    names = [f"column_{n}" for n in range(COLUMNS)]
    for n in range(count):
        needs = sorted({n // 2, n // 3} - {n})
        nodes[f"model.big.m{n}"] = {
            "name": f"m{n}",
            "resource_type": "model",
            "package_name": "big",
            "schema": "main",
            "config": {"materialized": "table"},
            "description": f"Model **{n}**.",
            "columns": {name: {"name": name, "description": f"The {name}."} for name in names},
            "raw_code": f"select {', '.join(names)}\nfrom somewhere\n" * 15,
            "depends_on": {"nodes": [f"model.big.m{need}" for need in needs]},
        }
        built = {name: {"name": name, "type": "TEXT", "index": i} for i, name in enumerate(names)}
        relations[f"model.big.m{n}"] = {"columns": built}
    for kind, version, entries in (("manifest", 12, nodes), ("catalog", 1, relations)):
        url = f"https://schemas.getdbt.com/dbt/{kind}/v{version}.json"
        metadata = {"dbt_schema_version": url, "project_name": "big"}
        artifact = {"metadata": metadata, "nodes": entries, "sources": {}}
        (folder / f"{kind}.json").write_text(json.dumps(artifact))


def measure(folder: str, options: str) -> dict[str, float]:
    with empty_disk():
        began, catalog = time.perf_counter(), dbt_catalog(folder)
        destination = sink("notion", **sink_options(catalog), **json.loads(options))
        pipeline = dlt.pipeline("catalog", destination=destination)
        pipeline.run(catalog)
        done = report(pipeline)
        return {
            "writes": done.created + done.updated + done.deleted,
            "requests": done.requests,
            "megabytes": peak_megabytes(),
            "seconds": time.perf_counter() - began,
        }


def main() -> None:
    print("| Models | Run | Pages written | Requests | Peak memory | Time, unpaced |")
    print("|---|---|---|---|---|---|")
    for size in SIZES:
        with NotionEmulator() as notion, TemporaryDirectory() as folder:
            generate(Path(folder), size)
            options = {"target": notion.add_page("dbt"), "requests_per_second": 1e6}
            options = json.dumps({**notion.options, **options, "settle_seconds": 0})
            for name in ("first", "again, on an empty disk"):
                run = in_own_process("benchmarks.dbt", folder, options)
                print(
                    f"| {size:,} | {name} | {run['writes']:,} | {run['requests']:,} "
                    f"| {run['megabytes']:.0f} MB | {run['seconds']:.0f} s |",
                    flush=True,
                )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main()
