"""A/B tests: assignment, planning and analysis."""
