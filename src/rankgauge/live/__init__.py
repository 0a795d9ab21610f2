"""Asks a live search engine for a run."""
