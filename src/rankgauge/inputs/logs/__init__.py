"""Behaviour logs, whatever their shape, as whole requests with one row per shown item."""

from rankgauge.inputs.logs.log import Log
from rankgauge.inputs.logs.opening import open_log
from rankgauge.inputs.logs.pages import Layout, Pages, pages_of

__all__ = ["Layout", "Log", "Pages", "open_log", "pages_of"]
