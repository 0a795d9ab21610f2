"""Evaluates, explains and compares rankings against judgments."""
