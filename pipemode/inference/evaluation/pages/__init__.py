"""Self-contained HTML pages, with no script and nothing to fetch."""
