"""Runs the work in this process, in memory or as a stream."""
