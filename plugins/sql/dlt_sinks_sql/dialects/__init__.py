"""The SQL and the error codes that differ between PostgreSQL, MySQL and SQLite."""
