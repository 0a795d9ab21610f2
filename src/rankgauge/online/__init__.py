"""A/B tests and the live monitor."""
