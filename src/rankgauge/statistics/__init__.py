"""Intervals, tests and segment summaries."""
