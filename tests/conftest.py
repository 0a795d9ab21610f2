from pathlib import Path
from types import SimpleNamespace

import pytest

from rankgauge.cli.main import main

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and reported cases, which lives beside the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data sets (../shared/data) are not here")
    return SHARED


@pytest.fixture
def command(capsys):
    """Run a command line in this process; gives its status, out and err."""

    def run(*argv):
        try:
            status = main([str(arg) for arg in argv])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
