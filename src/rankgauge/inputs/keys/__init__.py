"""Ids: how they compare, and how rows are grouped and matched by them."""
