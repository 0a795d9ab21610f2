"""Ranks each query once and measures it with every metric."""
