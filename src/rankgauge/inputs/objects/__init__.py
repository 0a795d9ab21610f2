"""Truths and runs given as Python dicts, lists and arrays of ids."""
