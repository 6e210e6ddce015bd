"""Opens URLs through fsspec. The native module joins the reads, and makes several at once."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from . import _file_objects, _native

T = TypeVar("T")

#: The requests that one file has in flight.
CONCURRENCY = 16
#: What file systems call the things that change when a file does.
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "Last-Modified", "mtime", "created")

#: By process and URL. Opening an archive reads its whole directory, so its members share one.
_archives: WeakValueDictionary[tuple[int, str], Any] = WeakValueDictionary()


def is_url(source: object) -> bool:
    return (
        isinstance(source, str)
        and "://" in source
        and re.match(r"(\w+::)*[a-zA-Z][\w+.-]+://", source) is not None
    )


def redacted(text: str) -> str:
    """Without the user, the password and the query of any URL in it. A query may hold a token."""
    text = re.sub(r"://(?:[^/\s]*|[^/\s:]*:[^\s]*?)@", "://", text)
    return re.sub(r"\?(?:(?!::)\S)*=(?:(?!::)[^\s'\"])*", "", text)


class Url:
    """A remote file. It can be pickled, and each process connects for itself."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._url, self._options = url, dict(options)
        self.name = redacted(url)
        #: What the server said of the file when it was last opened.
        self.version: tuple[Any, ...] = ()

    def local_path(self) -> str | None:
        is_local = self._url.startswith(("file://", "local://")) and "::" not in self._url
        return self._url.partition("://")[2] if is_local else None

    def open(self) -> _native.File:
        reader = _Reader(self)
        info = self.guarded(reader.info)
        self.version = (info["size"], *(str(info[key]) for key in _VERSION_KEYS if key in info))
        return _native.File.from_reader(self.name, reader.read, info["size"], reader.concurrency)

    def connect(self) -> tuple[Any, str]:
        """Its file system, and its path there."""
        from fsspec.archive import AbstractArchiveFileSystem
        from fsspec.core import url_to_fs

        member, _, outer = self._url.partition("::")
        key = (os.getpid(), f"{member.partition('://')[0]} {outer} {self._options!r}")
        if (archive := _archives.get(key)) is not None:
            return archive, archive._strip_protocol(member)
        system, path = url_to_fs(self._url, **self._options)
        if isinstance(system, AbstractArchiveFileSystem):
            _archives[key] = system
        return system, path

    def guarded(self, call: Callable[[], T], *, named: bool = True) -> T:
        """Libraries put the whole URL into their exceptions, so only cleaned text goes on."""
        try:
            return call()
        except ImportError as error:
            package = "fsspec" if error.name in ("fsspec", "fsspec.archive") else None
            reason = "opening a URL needs fsspec; install it" if package else str(error)
            failure: Exception = ImportError(f"{self.name}: {redacted(reason)}")
        except Exception as error:
            kinds = (FileNotFoundError, PermissionError, TimeoutError, IsADirectoryError)
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            # fsspec reports any failure to reach a web server as a missing file.
            causes = (one for one in (error, error.__cause__) if one)
            reason = "; ".join(f"{type(one).__name__}: {one}" for one in causes)
            reason = redacted(reason.replace(self._url, self.name))
            failure = kind(f"{self.name}: {reason}" if named else reason)
        raise failure  # Outside the handler, it has no context that a traceback would print.

    def __repr__(self) -> str:
        return f"<URL {self.name!r}>"


class _Reader:
    def __init__(self, url: Url) -> None:
        self._url, self._process = url, 0
        self._locks: dict[int, Any] = {}
        #: All of the file, if the server does not give ranges.
        self._whole: bytes | None = None
        self.concurrency = 0

    def _connect(self) -> None:
        if self._process == os.getpid():
            return
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._process != os.getpid():
                self._system, self._path = self._url.connect()
                # Only the asynchronous file systems are known to take several reads at once.
                self.concurrency = CONCURRENCY if self._system.async_impl else 0
                self._file = None if self.concurrency else self._open_file()
                self._process = os.getpid()

    def _open_file(self) -> _file_objects.Reader:
        return _file_objects.Reader(self._system.open(self._path, "rb"), self._url.name)

    def info(self) -> dict[str, Any]:
        self._connect()
        self._system.invalidate_cache(self._path)
        info = dict(self._system.info(self._path))
        if self._file:
            info["size"] = self._file.size()
        elif info["type"] == "directory":
            raise IsADirectoryError(self._url.name)
        elif not info.get("size"):
            self._whole = self._system.cat_file(self._path)
            info["size"] = len(self._whole or b"")
        return info

    def read(self, offset: int, length: int) -> bytes:
        return self._url.guarded(lambda: self._read(offset, length), named=False)

    def _read(self, offset: int, length: int) -> bytes:
        self._connect()
        if self._file:
            return self._file.read(offset, length)
        if self._whole is None:
            # If the server ignores the range, fsspec raises or, in older releases, gives it all.
            with suppress(ValueError):
                part: bytes = self._system.cat_file(self._path, start=offset, end=offset + length)
                if len(part) <= length:
                    return part
        with self._locks[os.getpid()]:
            whole: bytes = self._whole or self._system.cat_file(self._path)
            self._whole = whole
        return whole[offset : offset + length]
