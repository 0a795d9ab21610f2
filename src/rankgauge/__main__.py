"""Runs the command as ``python -m rankgauge``."""

from rankgauge.cli.main import launch

launch()
