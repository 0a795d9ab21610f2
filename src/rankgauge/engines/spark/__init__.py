"""Runs the same readers and scoring on Spark's executors. PySpark is imported on first use."""
