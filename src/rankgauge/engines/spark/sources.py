"""Opens the sources that executors can read themselves, and has them write Parquet."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from rankgauge.engines.options import is_spark_frame
from rankgauge.engines.spark.parquet import SharedParquet
from rankgauge.engines.spark.readers import Distributed
from rankgauge.engines.spark.session import Session, SparkFrame, failures
from rankgauge.inputs.files import format_of
from rankgauge.inputs.files.stored import File, parquet_parts
from rankgauge.inputs.options import Reading


def distribute(source: Any, name: str, session: Session, reading: Reading) -> Any:
    """A reader for what executors can read themselves; any other source as it is."""
    if is_spark_frame(source):
        return Distributed(name, source)
    if not isinstance(source, str | os.PathLike) or (path := os.fspath(source)) == "-":
        return source
    if "://" in path:
        return _from_url(path, session) if reading.format in (None, "parquet") else source
    parts = parquet_parts(path) or _as_one_part(path, reading)
    return SharedParquet(path, parts, session) if parts else source


def write_parquet(frame: SparkFrame, path: str) -> None:
    """Have the executors write a new folder of Parquet parts."""
    with failures(f"Cannot write {path}"):
        frame.write.parquet(path if "://" in path else _local(Path(path)))


def _from_url(url: str, session: Session) -> Distributed:
    """A folder named user=007 keeps its text, as it does when read without Spark."""
    from pyspark.sql.types import StringType, StructField, StructType

    with failures(f"Cannot read {url}"):
        frame = session.read.parquet(url)
        files = frame.inputFiles()
        if keys := {
            unquote(step).partition("=")[0]
            for file in files[:1]
            for step in file.split("/")[:-1]
            if "=" in step and step not in url.split("/")
        }:
            fields = [
                StructField(field.name, StringType()) if field.name in keys else field
                for field in frame.schema
            ]
            frame = session.read.schema(StructType(fields)).parquet(url)
        return Distributed(url, frame, len(files) < 2)


def _local(path: Path) -> str:
    """A path as Hadoop spells it, with a slash before a drive letter too."""
    return "file:/" + path.expanduser().absolute().as_posix().removeprefix("/")


def _as_one_part(path: str, reading: Reading) -> list[str]:
    """The file, if it is plain Parquet. Only regular files are looked at: a pipe is read once."""
    if not Path(path).expanduser().is_file():
        return []
    file = File(path)
    return [file.path] if file.path and format_of(file, reading) == "parquet" else []
