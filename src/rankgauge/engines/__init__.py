"""Runs the scoring core on streams, Spark and GPUs."""
