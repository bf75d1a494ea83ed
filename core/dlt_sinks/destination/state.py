"""Keep dlt's state and schemas in the ledger, so that a cursor outlives the working directory."""

from datetime import datetime, timezone

import dlt
from dlt.common import json
from dlt.common.destination.client import StateInfo, StorageSchemaInfo
from dlt.pipeline.state_sync import state_doc

from dlt_sinks.ledger import Stream


def documents(pipeline: dlt.Pipeline, load_id: str) -> dict[str, str]:
    if pipeline.dev_mode:  # it shares the real pipeline's name, and must not move its cursor
        return {}
    name = pipeline.pipeline_name
    schemas = {
        f"{name}/schema/{schema}": json.dumps(pipeline.schemas[schema].to_dict())
        for schema in pipeline.schema_names
    }
    return {f"{name}/state": json.typed_dumps(state_doc(pipeline.state, load_id)), **schemas}


def stored_state(stream: Stream, pipeline_name: str) -> StateInfo | None:
    if not (text := stream.document(f"{pipeline_name}/state")):
        return None
    return StateInfo(**json.typed_loads(text))


def stored_schema(stream: Stream, pipeline_name: str, name: str) -> StorageSchemaInfo | None:
    if not (text := stream.document(f"{pipeline_name}/schema/{name}")):
        return None
    schema = json.loads(text)
    return StorageSchemaInfo(
        schema["version_hash"],
        name,
        schema["version"],
        schema["engine_version"],
        datetime.now(timezone.utc),
        text,
    )
