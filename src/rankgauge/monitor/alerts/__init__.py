"""Tells missing data, a shift in traffic mix and a real drop apart, one closed period at a time."""
