"""Reads credentials from the environment, and keeps them out of messages and logs."""

import html
import json
import logging
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from rankgauge.base.display import printable
from rankgauge.base.errors import InputError


def secret(variable: str) -> str:
    """A credential from the environment, fit for a header."""
    if not (value := os.environ.get(variable, "").strip()):
        raise InputError(
            f"The environment variable {variable} is not set. Put the credential in it."
        )
    if not value.isprintable():
        raise InputError(f"The environment variable {variable} holds a line break or the like.")
    return value


def checked_url(url: str) -> str:
    """``url`` without its parameters, to show in messages. Raises if it cannot be requested."""
    try:
        parts = urlsplit(url)
        fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fit = False
    if "@" in (parts.netloc if fit else url):
        raise InputError("The url holds a credential. Give that in an environment variable.")
    if not fit or not url.isprintable():
        shown = url.partition("?")[0]
        raise InputError(f"{shown!r:.80} is no address. Write it as http://localhost:8080/path.")
    return f"{parts.scheme}://{parts.netloc}{parts.path}"


class Secrets:
    """Credentials to hide. As a logger's filter, it drops each record that holds one."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # A server may quote just the token of "Bearer token".
        words = {word for each in secrets for word in (each, *each.split()[-1:]) if word}
        self._patterns = {w: _spellings(w) for w in sorted(words, key=len, reverse=True)}

    def hidden(self, text: str, shortest: int = 1) -> str:
        """``text`` without the secrets that have at least ``shortest`` characters."""
        for word, pattern in self._patterns.items():
            text = pattern.sub("[hidden]", text) if len(word) >= shortest else text
        return text

    def excerpt(self, text: object) -> str:
        """The start of what a server said, on one line and without credentials."""
        line = " ".join(self.hidden(str(text))[:2000].split())
        return printable(line[:300] + "..." * (len(line) > 300))

    def filter(self, record: logging.LogRecord) -> bool:
        return self.hidden(message := record.getMessage()) == message


def _spellings(secret: str) -> re.Pattern[str]:
    """Finds it as it is, and as JSON, a URL or HTML would write it."""

    def forms(sign: re.Match[str]) -> str:
        own = sign[0]
        escaped = {"\\" + own, json.dumps(own)[1:-1], f"\\u{ord(own):04x}", html.escape(own)}
        found = {own, quote(own, safe=""), *escaped, *(" +" if own in " +" else "")}
        return f"(?i:{'|'.join(map(re.escape, sorted(found, key=len, reverse=True)))})"

    return re.compile(re.sub("[^A-Za-z0-9]", forms, secret))
