"""Grades from a model."""
