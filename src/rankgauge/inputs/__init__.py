"""Turns files, frames, dicts and arrays into checked tables and lists."""
