"""A file's bytes as blocks of whole lines: plain or gzipped, on disk or from a pipe."""

import codecs
import io
import os
import re
import sys
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from rankgauge.base.errors import InputError

BLOCK = 4 << 20
LINE_LIMIT = 16 << 20
HEAD = 1 << 16
_OTHER_COMPRESSION = (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class File:
    """Can be read any number of times. What comes from a pipe is kept in a temporary file."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.name = "standard input" if path == "-" else path
        self.extension = Path(path.lower().removesuffix(".gz")).suffix
        self._encoding, self._head = encoding, ""
        self._location = os.path.expanduser(path)
        self._spool: IO[bytes] | None = None
        with self._errors():
            if path == "-" or not os.path.isfile(self._location):
                with nullcontext(sys.stdin.buffer) if path == "-" else self._raw() as pipe:
                    self._spool = _copy(pipe)
                weakref.finalize(self, self._spool.close)
            with self._raw() as raw:
                self._gzipped = raw.read(2) == b"\x1f\x8b"
                self._size = raw.seek(0, os.SEEK_END)
        with self._bytes() as stream:
            start = stream.read(HEAD)
        self.magic = start[:4]
        if start.startswith(_OTHER_COMPRESSION):
            raise InputError(
                f"{self.name} is compressed, but not with gzip. Unpack it, or pipe it in as '-'."
            )
        if start.startswith(b"ARROW1"):
            raise InputError(f"{self.name} is an Arrow (Feather) file. Save it as Parquet.")
        if self.extension == ".zip":
            raise InputError(f"{self.name} is a zip archive. Unpack it, or use gzip.")
        self._old_line_ends = b"\r" in start and b"\n" not in start
        self.on_disk = [] if self._spool else [self._location]
        # The path at which a library can read these very bytes, if there is one.
        self.path = None if self._spool or self._gzipped else self._location

    def head(self) -> str:
        """The first lines."""
        if not self._head:
            with self._utf8() as stream:
                start = _clean(stream.read(HEAD))
            if len(start) > HEAD // 2 and b"\n" in start and not start.endswith(b"\n"):
                start = start[: start.rindex(b"\n") + 1]
            self._head = self.decode(start, final=False)
            if "\0" in self._head[:4]:
                raise self._not_text(", line 1")
            if not self._head.strip() and len(start) < HEAD // 2:
                raise InputError(f"{self.name} is empty.")
        return self._head

    def blocks(self, skip: int = 0) -> Iterator[bytes]:
        """UTF-8 in whole lines, each ended by a line feed, after the first ``skip`` lines."""
        with self._utf8() as stream:
            while block := _whole_lines(stream):
                if len(block) - block.rfind(b"\n", 0, -1) - 2 > LINE_LIMIT:
                    raise InputError(
                        f"{self.name} has a line longer than {LINE_LIMIT >> 20} MiB, the limit. "
                        "Check that it is the right file, with one row a line."
                    )
                block = _clean(block)
                if not block.endswith(b"\n"):
                    block += b"\n"
                if skip:
                    *skipped, block = block.split(b"\n", skip)
                    skip -= len(skipped)
                if block:
                    yield block

    def content(self, limit: int = 1 << 30, text: bool = False) -> bytes:
        """The whole file, for formats that cannot be read in pieces."""
        pieces, size = [], 0
        with self._utf8() if text else self._bytes() as stream:
            while piece := stream.read(BLOCK):
                pieces.append(piece)
                if (size := size + len(piece)) > limit:
                    raise InputError(
                        f"{self.name} is over {limit >> 20:,} MiB, the limit for a file that is "
                        "read in one piece. Save it as CSV, JSON Lines or plain Parquet."
                    )
        return _clean(b"".join(pieces)) if text else b"".join(pieces)

    def share_read(self) -> float:
        """How far the latest pass has come, from 0 to 1."""
        return 1.0 if self._latest.closed else self._latest.tell() / self._size

    def decode(self, block: bytes, first_line: int = 1, final: bool = True) -> str:
        try:
            return codecs.utf_8_decode(block, "strict", final)[0]
        except UnicodeDecodeError as error:
            line = first_line + block.count(b"\n", 0, error.start)
            raise self._not_text(f", line {line}") from None

    def _not_text(self, place: str = "") -> InputError:
        return InputError(
            f"{self.name}{place} is not {self._encoding or 'UTF-8'} text. Give the file's encoding "
            "with --encoding (such as cp1252, utf-16 or gb18030; truth=cp1252 aims at one table), "
            "or save it as UTF-8."
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self._not_text() from None
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None)
            advice = "Check the path" if reason else "The file is damaged or cut short"
            raise InputError(f"Cannot read {self.name}: {reason or error}. {advice}.") from None

    def _raw(self) -> IO[bytes]:
        return io.BufferedReader(_View(self._spool)) if self._spool else open(self._location, "rb")

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self._errors(), ExitStack() as stack:
            raw = self._latest = stack.enter_context(self._raw())
            if self._gzipped:
                import gzip

                yield stack.enter_context(gzip.GzipFile(fileobj=raw))
            else:
                yield raw

    @contextmanager
    def _utf8(self) -> Iterator[Any]:
        with self._bytes() as stream:
            if self._encoding or self._old_line_ends:
                stream = _Recoded(io.TextIOWrapper(stream, self._encoding or "utf-8"))
            yield stream


class _Recoded:
    """A text stream read as UTF-8."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()

    def readline(self, size: int) -> bytes:
        return self._text.readline(size).encode()


class _View(io.RawIOBase):
    """One reader's own position in a file that others read too."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        self._file.seek(self._position)
        size: int = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._position += size
        return size


def parquet_parts(path: str) -> list[str]:
    """The files of a folder or a pattern; none if ``path`` is neither."""
    place = os.path.expanduser(path)
    if "://" in path and not os.path.exists(place):
        raise InputError("Only local files are read. Download it, or pass a Polars lazy frame.")
    if os.path.isdir(place):
        found = [
            str(part)
            for part in Path(place).rglob("*")
            if not any(step[0] in "._" for step in part.relative_to(place).parts)
        ]
    elif not os.path.exists(place) and set(place) & set("*?["):
        import glob

        found = [part for part in glob.glob(place, recursive=True) if Path(part).name[0] != "_"]
    else:
        return []
    # Excel keeps a file named ~$... beside each workbook that is open.
    if parts := [part for part in found if os.path.isfile(part) and "~$" not in Path(part).name]:
        return sorted(sorted(parts), key=_by_number)
    raise InputError(f"There are no files in {path}. Check the path.")


def _by_number(path: str) -> str:
    """Sorts round2 before round10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path)


def _whole_lines(stream: IO[bytes]) -> bytes:
    """The next block and the rest of its last line, which is cut short soon after the limit."""
    if not isinstance(stream, io.BufferedReader):
        return stream.read(BLOCK) + stream.readline(LINE_LIMIT + 2)
    start = stream.tell()  # Looking ahead spares a copy.
    stream.seek(start + BLOCK)
    size = BLOCK + len(stream.readline(LINE_LIMIT + 2))
    stream.seek(start)
    return stream.read(size)


def _clean(block: bytes) -> bytes:
    block = block.removeprefix(codecs.BOM_UTF8)
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block


def _copy(source: IO[bytes]) -> IO[bytes]:
    import shutil
    import tempfile

    spool = tempfile.TemporaryFile(prefix="rankgauge-")  # noqa: SIM115
    shutil.copyfileobj(source, spool)
    return spool
