"""Publish a dbt project's models and columns as two related Notion databases."""

from dlt_sinks_notion.dbt.source import dbt_catalog, sink_options

__all__ = ["dbt_catalog", "sink_options"]
