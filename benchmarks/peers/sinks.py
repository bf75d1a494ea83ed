"""dlt-sinks with its defaults, mirroring the whole table."""

import dlt

from benchmarks.peers.job import Job, received
from dlt_sinks import sink


def own_options(job: Job) -> dict[str, str]:
    if job.service == "notion":
        return {"target": job.address["database"]}
    if job.service == "airtable":
        return {"base": job.address["base"]}
    return {"channel": job.address["channel"], "template": "{{ name }}", "on_delete": "delete"}


def main() -> None:
    job, rows = received()
    destination = sink(
        job.service,
        base_url=job.address["base_url"],
        token=job.address["token"],
        requests_per_second=job.pace,
        settle_seconds=job.settle_seconds,
        **own_options(job),
    )
    pipeline = dlt.pipeline("compare", destination=destination)
    pipeline.run(rows, table_name="items", write_disposition="replace", primary_key="id")


if __name__ == "__main__":
    main()
