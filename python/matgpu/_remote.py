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
_HEAD_BYTES, _TAIL_BYTES = 32 << 10, 128 << 10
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
    text = re.sub(r"://(?:[^/\s]*|[^/\s:]*:(?!:)\S*?)@", "://", text)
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
        info, known = self.guarded(reader.start)
        self.version = (info["size"], *(str(info[key]) for key in _VERSION_KEYS if key in info))
        return _native.File.from_reader(
            self.name, reader.read, info["size"], reader.concurrency, known
        )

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

    def start(self) -> tuple[dict[str, Any], list[tuple[int, bytes]]]:
        """What the server says of the file, and what came meanwhile of its two ends."""
        self._connect()
        self._system.invalidate_cache(self._path)
        if self._file:
            return {**self._system.info(self._path), "size": self._file.size()}, []
        from fsspec.asyn import sync

        info, head, tail = sync(self._system.loop, self._ask_at_once)
        if isinstance(info, BaseException):
            raise info
        if info["type"] == "directory":
            raise IsADirectoryError(self._url.name)
        if not (size := info.get("size")):
            whole = self._whole = self._system.cat_file(self._path)
            return {**info, "size": len(whole)}, []
        # A request that failed is made again by the read that needs it.
        head, tail = (part if isinstance(part, bytes) else b"" for part in (head, tail))
        if len(tail) == size:
            self._whole = tail if size > _TAIL_BYTES else None
            return info, [(0, tail)] if size <= _TAIL_BYTES else []
        ends = [(size - len(tail), tail)] if len(tail) == _TAIL_BYTES else []
        return info, [*ends, (0, head[: size - len(tail)])]

    async def _ask_at_once(self) -> list[Any]:
        """Headers are at the start of a file, and many an HDF5 index is at the end."""
        import asyncio

        system, path = self._system, self._path
        protocols = {system.protocol} if isinstance(system.protocol, str) else {*system.protocol}
        counts_from_end = protocols & {"http", "https", "s3"}
        tail = system._cat_file(path, start=-_TAIL_BYTES) if counts_from_end else asyncio.sleep(0)
        head = system._cat_file(path, start=0, end=_HEAD_BYTES)
        return [*await asyncio.gather(system._info(path), head, tail, return_exceptions=True)]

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
