"""Self-contained HTML pages, in one look."""

from rankgauge.report.writing import write_report

__all__ = ["write_report"]
