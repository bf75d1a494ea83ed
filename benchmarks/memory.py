"""Peak memory of a whole pipeline through a plugin that does nothing, at two sizes."""

import json
import sys
import time

import dlt

from benchmarks.common import empty_disk, in_own_process, peak_megabytes
from dlt_sinks import Description, hookimpl, report, sink

SIZES = (20_000, 200_000)


class Nothing:
    @hookimpl
    def describe(self):
        return Description(batch_size=1000)

    @hookimpl
    def send(self, batch):
        pass


def measure(disposition: str, count: int) -> dict[str, float]:
    rows = ({"id": n, "name": f"row {n}", "size": n / 7, "even": n % 2 == 0} for n in range(count))
    with empty_disk():
        pipeline = dlt.pipeline("memory", destination=sink(Nothing()))
        key = None if disposition == "append" else "id"
        began = time.process_time()
        pipeline.run(rows, table_name="rows", write_disposition=disposition, primary_key=key)
        assert report(pipeline).created == count
        return {"seconds": time.process_time() - began, "megabytes": peak_megabytes()}


def main() -> None:
    print(f"| Disposition | {SIZES[0]:,} rows | {SIZES[1]:,} rows | Memory ratio | CPU ratio |")
    print("|---|---|---|---|---|")
    for disposition in ("append", "merge", "replace"):
        small, large = (in_own_process("benchmarks.memory", disposition, size) for size in SIZES)
        cells = [f"{run['megabytes']:.0f} MB, {run['seconds']:.1f} CPU s" for run in (small, large)]
        cells += [f"{large[name] / small[name]:.2f}" for name in ("megabytes", "seconds")]
        print(f"| {disposition} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
    else:
        main()
