"""Options of the service."""

import os
from dataclasses import dataclass

from rankgauge.base.options import Settings, option, whole

TOKEN_VARIABLE = "RANKGAUGE_TOKEN"


def port(value: object) -> int:
    if (number := int(whole()(value))) > 65535:
        raise ValueError("give a port up to 65535")
    return number


@dataclass(frozen=True)
class Serving(Settings):
    db: str = option("rankgauge.db", "a SQLite file, or a postgresql:// URL", os.fspath)
    experiment: str | None = option(
        None, "the experiment that the options are for, and of samples that name none"
    )
    port: int = option(8000, "the port to listen on; 0 takes a free one", port)
    host: str = option("127.0.0.1", "the address to listen on; any but loopback needs a token")
    token_file: str | None = option(
        None,
        f"a file with the token that clients must send (default: ${TOKEN_VARIABLE})",
        os.fspath,
    )
