"""JSON over HTTP, with a rate limit, time-outs, retries, a size limit and hidden credentials."""

import asyncio
import json
import os
import random
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

import orjson

from rankgauge.base.calling import Failure, Requesting, waited
from rankgauge.base.display import printable
from rankgauge.base.errors import InputError, import_extra

LARGEST_RESPONSE = 64 << 20  # bytes, once unpacked
LONGEST_WAIT = 60.0  # seconds before a retry, whatever Retry-After asks
FIRST_WAIT = 0.25  # seconds; it doubles with each retry
_PASSING = {408, 425, 429, 500, 502, 503, 504}


class Reply(NamedTuple):
    value: Any
    seconds: float  # of the try that succeeded


class _Passing(Failure):
    """A failure that another try may mend."""

    wait: float | None = None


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


class Pace:
    """Spaces out the starts of calls, at ``rate`` a second over all threads."""

    def __init__(self, rate: float | None) -> None:
        self._gap, self._next, self._lock = 1 / rate if rate else 0.0, 0.0, threading.Lock()

    def delay(self) -> float:
        """Take the next turn, and give the seconds until it."""
        with self._lock:
            turn = max(self._next, now := time.monotonic())
            self._next = turn + self._gap
        return turn - now


class Client:
    """Requests to one server, from any number of threads, inside a ``with`` block.

    They run on an event loop of their own, since only there can a time-out or Ctrl-C end a request
    that is under way. No redirect is followed, and a proxy is used only as a tunnel for https, so
    ``headers`` reach the named host alone. No failure's message holds one of the ``secrets``.
    """

    def __init__(
        self,
        url: str,
        settings: Requesting,
        *,
        extra: str,
        headers: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        self._httpx = import_extra("httpx", extra)
        self._url, self._settings, self._pace = url, settings, Pace(settings.rate)
        self._headers = {"accept": "application/json", "accept-encoding": "gzip"}
        self._headers |= {name.lower(): value for name, value in (headers or {}).items()}
        forms = {f for s in secrets if s for f in (s, json.dumps(s)[1:-1], quote(s, safe=""))}
        self._secrets = sorted(forms, key=len, reverse=True)
        try:
            checked_url(url)
            self._httpx.URL(url)
        except (ValueError, self._httpx.InvalidURL) as error:
            fault = str(error) if isinstance(error, InputError) else "The url is not valid."
            if self.hidden(url, 1) != url:
                fault = "The url that the environment gives is not valid, or holds a password."
            raise InputError(fault) from None
        self.shown = self.hidden(url, 1).partition("?")[0]

    def __enter__(self) -> Self:
        secure = self._url.lower().startswith("https")
        try:
            self._client = self._httpx.AsyncClient(
                headers={name: value.encode() for name, value in self._headers.items()},
                timeout=None,
                trust_env=secure,
                limits=self._httpx.Limits(max_connections=None, max_keepalive_connections=None),
            )
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"Cannot reach {self.shown} ({type(error).__name__}). Check the environment's "
                "SSL_CERT_FILE and HTTPS_PROXY."
            ) from None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def json(
        self,
        body: Any = None,
        *,
        method: str = "POST",
        params: Mapping[str, Any] | None = None,
        url: str | None = None,
    ) -> Reply:
        """The server's answer, or a ``Failure``. ``url`` is another address on the same server."""
        address = self._httpx.URL(url or self._url)
        if urlsplit(url or self._url)[:2] != urlsplit(self._url)[:2]:
            raise Failure(f"the request is for another server than {self.shown}")
        request = self._client.build_request(
            method, address.copy_merge_params(params) if params else address, json=body
        )
        tries = self._retrying(request)
        try:
            started = asyncio.run_coroutine_threadsafe(tries, self._loop)
        except RuntimeError:  # The block has ended, as after Ctrl-C.
            tries.close()
            raise
        return waited(started.result)

    def hidden(self, text: str, shortest: int = 8) -> str:
        """``text`` without the secrets. Very short ones are left, as they may be plain words."""
        for each in self._secrets:
            text = text.replace(each, "[hidden]") if len(each) >= shortest else text
        return text

    def excerpt(self, text: object) -> str:
        """The start of what a server said, on one line and without credentials."""
        line = " ".join(self.hidden(str(text), 1)[:2000].split())
        return printable(line[:300] + "..." * (len(line) > 300))

    async def _retrying(self, request: Any) -> Reply:
        tries = 0
        while True:
            await asyncio.sleep(self._pace.delay())
            try:
                return await self._once(request)
            except _Passing as failure:
                if (tries := tries + 1) > self._settings.retries:
                    after = f" (tried {tries} times)" * (tries > 1)
                    raise Failure(f"{failure}{after}", failure.status) from None
                usual = FIRST_WAIT * 2 ** (tries - 1) * random.uniform(1, 1.5)
                await asyncio.sleep(min(max(failure.wait or 0, usual), LONGEST_WAIT))

    async def _once(self, request: Any) -> Reply:
        started, content = time.perf_counter(), bytearray()
        try:
            async with asyncio.timeout(self._settings.timeout):
                response = await self._client.send(request, stream=True)
                try:
                    async for chunk in response.aiter_bytes():
                        content += chunk
                        if len(content) > LARGEST_RESPONSE:
                            raise Failure(f"the answer is over {LARGEST_RESPONSE >> 20} MiB")
                finally:
                    await response.aclose()
        except TimeoutError:
            raise _Passing(f"no whole answer within {self._settings.timeout:g} s") from None
        except self._httpx.HTTPError as error:
            reason = self.excerpt(error) or type(error).__name__
            raise _Passing(f"no answer from {self.shown}: {reason}") from None
        seconds, status = time.perf_counter() - started, response.status_code
        if 300 <= status < 400:
            target = self.excerpt(response.headers.get("location", "").partition("?")[0])
            raise Failure(f"HTTP {status}, a redirect to {target}, which is not followed", status)
        if status != 200:
            said = f"HTTP {status} {self.excerpt(content.decode(errors='replace'))}".strip()
            if status not in _PASSING:
                raise Failure(said, status)
            failure = _Passing(said, status)
            failure.wait = _retry_after(response.headers.get("retry-after", ""))
            raise failure
        try:
            return Reply(orjson.loads(content), seconds)
        except orjson.JSONDecodeError:
            said = self.excerpt(content.decode(errors="replace"))
            raise Failure(f"the answer is not JSON: {said!r}") from None

    async def _close(self) -> None:
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._client.aclose()
        await self._loop.shutdown_asyncgens()


def _retry_after(value: str) -> float | None:
    """The seconds that a server asks for, as a number or as a date."""
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    return None
