"""JSON over HTTP, with a rate limit, time-outs, retries, a size limit and hidden credentials."""

import json
import logging
import random
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from rankgauge.base.calling import GLANCE, Failure, Pace, Requesting, waited
from rankgauge.base.credentials import Secrets, checked_url
from rankgauge.base.errors import InputError, import_extra

LARGEST_RESPONSE = 64 << 20  # bytes, once unpacked
LONGEST_WAIT = 300.0  # seconds before a retry; a request that is told to wait longer fails
FIRST_WAIT = 0.25  # seconds; it doubles with each retry
_TRANSIENT = {408, 425, 429, 500, 502, 503, 504}


class Reply(NamedTuple):
    value: Any
    seconds: float  # of the try that succeeded


class _Transient(Failure):
    """A failure that another try may mend."""

    wait = 0.0  # seconds that the server asked for


class Client:
    """Requests to one server, from any number of threads, inside a ``with`` block.

    No redirect is followed, and a proxy is used only as a tunnel for https, so ``headers`` reach
    the named host alone. No failure's message holds one of the ``secrets``.
    """

    def __init__(
        self,
        url: str,
        settings: Requesting,
        headers: Mapping[str, str],
        secrets: Secrets,
        extra: str,
    ) -> None:
        self._httpx = import_extra("httpx", extra)
        self._url, self._settings, self._secrets = url, settings, secrets
        self._pace = Pace(settings.rate)
        self._headers = {"accept": "application/json", "accept-encoding": "gzip"}
        self._headers |= {name.lower(): value for name, value in headers.items()}
        try:
            checked_url(url)
            self._httpx.URL(url)
        except (ValueError, self._httpx.InvalidURL) as error:
            fault = str(error) if isinstance(error, InputError) else "The url is not valid."
            if secrets.hidden(url) != url:
                fault = "The url that the environment gives is not valid, or holds a password."
            raise InputError(fault) from None
        self._shown = secrets.hidden(url).partition("?")[0]

    def __enter__(self) -> Self:
        secure = self._url.lower().startswith("https")
        self._closed, self._idle = threading.Event(), deque[Any]()
        try:
            self._connect = partial(
                self._httpx.Client,
                headers={name: value.encode() for name, value in self._headers.items()},
                timeout=self._settings.timeout,
                trust_env=secure,
                verify=secure and self._httpx.create_ssl_context(),
            )
            self._idle.append(self._connect())
        except (OSError, ValueError, ImportError) as error:
            raise InputError(
                f"Cannot reach {self._shown} ({type(error).__name__}). Check the environment's "
                "SSL_CERT_FILE and HTTPS_PROXY."
            ) from None
        logging.getLogger("httpx").addFilter(self._secrets)  # It logs each url.
        return self

    def __exit__(self, *error: object) -> None:
        logging.getLogger("httpx").removeFilter(self._secrets)
        self._closed.set()
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def json(
        self,
        body: Any = None,
        *,
        method: str = "POST",
        params: Mapping[str, Any] | None = None,
        url: str | None = None,
    ) -> Reply:
        """The server's answer, or a ``Failure``. ``url`` is another address on the same server."""
        try:
            address = self._httpx.URL(url or self._url)
            address = address.copy_merge_params(params) if params else address
        except self._httpx.InvalidURL:
            raise Failure("the request does not fit in a url") from None
        if urlsplit(url or self._url)[:2] != urlsplit(self._url)[:2]:
            raise Failure(f"the request is for another server than {self._shown}")
        tries = 0
        while True:
            self._wait(self._pace.delay())
            try:
                return self._reply(*self._in_time(method, address, body))
            except _Transient as failure:
                if failure.wait > LONGEST_WAIT:
                    later = f"try again in {failure.wait:,.0f} s"
                    raise Failure(f"{failure} ({later})", failure.status) from None
                self._pace.hold(failure.wait)
                if (tries := tries + 1) > self._settings.retries:
                    after = f" (tried {tries} times)" * (tries > 1)
                    raise Failure(f"{failure}{after}", failure.status) from None
                usual = FIRST_WAIT * 2 ** (tries - 1) * random.uniform(1, 1.5)
                self._wait(min(usual, LONGEST_WAIT))

    def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while not self._closed.wait(min(left := end - time.monotonic(), GLANCE)):
            if left <= GLANCE:
                return
        raise Failure("the client was closed")

    def _in_time(self, *request: Any) -> tuple[Any, bytes, float]:
        """One try. httpx limits only each read, so it runs on a thread that can be left behind.

        Each try under way has a client of its own, since a shared pool costs more than a request.
        """
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect()
        outcome: Future[tuple[Any, bytes, float]] = Future()

        def send() -> None:
            try:
                outcome.set_result(_fetched(client, *request))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        try:
            fetched = waited(outcome.result, self._settings.timeout)
        except BaseException as error:
            client.close()
            if isinstance(error, TimeoutError | self._httpx.TimeoutException):
                raise _Transient(f"no whole answer within {self._settings.timeout:g} s") from None
            if isinstance(error, self._httpx.HTTPError):
                reason = self._secrets.excerpt(error) or type(error).__name__
                raise _Transient(f"no answer from {self._shown}: {reason}") from None
            raise
        self._idle.append(client)
        if self._closed.is_set():
            self.__exit__()
        return fetched

    def _reply(self, response: Any, content: bytes, seconds: float) -> Reply:
        status, excerpt = response.status_code, self._secrets.excerpt
        if 300 <= status < 400:
            target = excerpt(response.headers.get("location", "").partition("?")[0])
            raise Failure(f"HTTP {status}, a redirect to {target}, which is not followed", status)
        if status != 200:
            said = f"HTTP {status} {excerpt(content.decode(errors='replace'))}".strip()
            if status not in _TRANSIENT:
                raise Failure(said, status)
            failure = _Transient(said, status)
            failure.wait = _retry_after(response.headers.get("retry-after", ""))
            raise failure
        try:
            return Reply(_parsed(content), seconds)
        except (ValueError, RecursionError):
            said = excerpt(content.decode(errors="replace"))
            raise Failure(f"the answer is not JSON: {said!r}") from None


def _fetched(client: Any, method: str, url: Any, body: Any) -> tuple[Any, bytes, float]:
    request, content = client.build_request(method, url, json=body), bytearray()
    started = time.perf_counter()
    with closing(client.send(request, stream=True)) as response:
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > LARGEST_RESPONSE:
                raise Failure(f"the answer is over {LARGEST_RESPONSE >> 20} MiB")
    return response, bytes(content), time.perf_counter() - started


def _parsed(content: bytes) -> Any:
    """NaN and Infinity become null. Half of a surrogate pair, which no table holds, becomes ?."""
    value = json.loads(text := content.decode("utf-8-sig"), parse_constant=lambda name: None)
    if "\\ud" in text or "\\uD" in text:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _retry_after(value: str) -> float:
    """The seconds that a server asks for, as a number or as a date."""
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError, TypeError, OverflowError):
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    return 0.0
