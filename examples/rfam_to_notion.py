"""Copy Rfam's `family` table into Notion. A second run writes only what has changed.

Put these in .dlt/secrets.toml, and install the driver for your database:

    [sources.sql_database]
    credentials = "mysql+pymysql://<user>@<host>:<port>/Rfam"

    [destination.notion]
    token = "<your integration's secret>"
    target = "<the link of a database or a page>"
"""

import dlt
from dlt.sources.sql_database import sql_database

from dlt_sinks import report, sink

fields = {"rfam_acc": "Accession", "rfam_id": "ID", "description": "Description"}
families = sql_database(table_names=["family"])

pipeline = dlt.pipeline("rfam", destination=sink("notion", fields=fields), progress="log")
pipeline.run(families, write_disposition="merge", primary_key="rfam_acc")
print(report(pipeline))
