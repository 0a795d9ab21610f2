"""Runs that score every item of a catalogue, and are ranked without holding all their scores."""
