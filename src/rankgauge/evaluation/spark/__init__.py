"""``evaluate`` and ``compare`` on Spark."""
