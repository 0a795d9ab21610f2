"""Reduces tensors on their device to each query's leading items, and measures those here."""
