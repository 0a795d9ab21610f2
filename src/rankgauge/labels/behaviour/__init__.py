"""Grades from what users did in a log."""
