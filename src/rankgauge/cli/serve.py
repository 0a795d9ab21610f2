"""``rankgauge serve``: runs the live monitor and its dashboard."""

import argparse
from typing import Any

from rankgauge.base.errors import import_extra
from rankgauge.cli import flags
from rankgauge.experiments.options import Experiment
from rankgauge.monitor.options import Tracking, Watching
from rankgauge.monitor.service.options import Serving

EXAMPLE = "rankgauge serve --db experiment.db --port 8000"
COMMON = "--db --port --host --token-file --control --split -m"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_settings(parser, Serving, "service")
    flags.add_settings(parser, Experiment, "experiment (stored with the data)")
    flags.add_settings(parser, Tracking, "guardrails and alerts (stored with the data)")
    flags.add_settings(parser, Watching, "clocks (stored with the data)")


def run(options: dict[str, Any], output: flags.Output) -> None:
    own = {name: options.pop(name) for name in Serving.names() if name in options}
    import_extra("rankgauge.monitor.service.running", "server").serve(Serving.pick(own), options)
