"""Opens paths, buffers and file objects."""

import io
import mmap
import os
from collections.abc import Mapping
from typing import IO, Any, TypeAlias

import numpy as np

from . import _file_objects, _native
from ._remote import Url, is_url

Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = Path | bytes | bytearray | memoryview | mmap.mmap | IO[bytes] | _native.File


def is_path(source: object) -> bool:
    return isinstance(source, (str, os.PathLike)) and not is_url(source)


def rereadable(source: Any) -> Any:
    """The source itself, or the bytes of a file object that cannot go back or is in memory."""
    if isinstance(source, io.BytesIO):
        return source.getvalue()  # It shares the bytes until the next write.
    if isinstance(source, io.TextIOBase):
        raise TypeError('the file is open for text; open it with mode "rb"')
    if hasattr(source, "read") and not isinstance(source, mmap.mmap):
        return source if hasattr(source, "seekable") and source.seekable() else source.read()
    return source


def located(source: Any, storage_options: Mapping[str, Any] | None) -> Any:
    """A `Url` for a string that is one, or the path that it stands for."""
    if is_url(source):
        url = Url(source, storage_options or {})
        return url.local_path() or url
    if storage_options:
        raise ValueError("storage_options go with a URL, such as s3://bucket/file.mat")
    return source


def open_native(source: Any, storage_options: Mapping[str, Any] | None = None) -> _native.File:
    source = located(source, storage_options)
    if isinstance(source, Url):
        return source.open()
    if is_path(source):
        return _native.File.from_path(source)
    if isinstance(source, _native.File):
        return source
    source = rereadable(source)
    if isinstance(source, (bytes, bytearray, memoryview, mmap.mmap)):
        return _native.File.from_buffer("<memory>", np.frombuffer(source, np.uint8))
    if hasattr(source, "read"):
        return _file_objects.open_native(source)
    raise TypeError(f"expected a path, bytes or a binary file, not {type(source).__name__}")
