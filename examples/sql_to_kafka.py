"""Turn a SQL table into a compacted change stream. A run sends only the rows that changed.

Install ConnectorX, and put these in .dlt/secrets.toml:

    [sources.sql_database]
    credentials = "postgresql://<user>:<password>@<host>/<database>"

    [destination.kafka]
    bootstrap_servers = "<host>:9092"
"""

import dlt
from dlt.sources.sql_database import sql_database

from dlt_sinks import report, sink

source = sql_database(table_names=["orders"], backend="connectorx")
source.orders.apply_hints(incremental=dlt.sources.incremental("updated_at"))

pipeline = dlt.pipeline("shop", destination=sink("kafka", create_topic=True))
pipeline.run(source, write_disposition="merge", primary_key="id")
print(report(pipeline))
