"""All of the monitor's SQL, written once for SQLite and PostgreSQL."""
