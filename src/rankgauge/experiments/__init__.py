"""A/B and interleaving tests: serving, planning and analysis."""
