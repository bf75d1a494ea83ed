site_name: dlt-sinks
theme:
  name: material
  font: false
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
nav:
  - index.md
  - start.md
  - Sinks:
      - sinks/notion.md
      - sinks/airtable.md
      - sinks/sheets.md
      - sinks/slack.md
      - sinks/kafka.md
      - sinks/sql.md
      - sinks/rest.md
      - sinks/print.md
  - Build a sync:
      - guides/dbt-models.md
      - guides/people.md
      - guides/without-markers.md
      - guides/alerts.md
      - guides/links.md
      - guides/fanout.md
      - guides/dbt.md
  - Keep it running:
      - guides/team.md
      - guides/operations.md
      - guides/undo.md
      - guides/edits.md
      - guides/privacy.md
      - guides/scale-out.md
      - guides/testing.md
  - Reference:
      - syncs.md
      - options.md
      - commands.md
      - glossary.md
      - Sources:
          - files.md
          - databases.md
          - warehouses.md
      - Guarantees and state:
          - guarantees.md
          - limits.md
          - state.md
          - ledger.md
  - Add a service:
      - guides/from-a-destination.md
      - plugins/tutorial.md
      - plugins/hooks.md
      - plugins/helpers.md
      - plugins/conformance.md
      - plugins/commands.md
  - Evidence and design:
      - performance.md
      - measurements.md
      - comparison.md
      - faults.md
      - life.md
      - live.md
      - architecture.md
