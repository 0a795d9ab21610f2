"""Self-contained HTML pages, in one look."""
