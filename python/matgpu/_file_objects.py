"""Reads binary file objects, whose position other threads and forked processes may share."""

import fcntl
import gc
import io
import os
import stat
import threading
from pathlib import Path
from types import ModuleType
from typing import IO, Any
from weakref import WeakValueDictionary

from . import _native
from ._errors import MatError

#: By the id of the object whose position each guards, for as long as a reader holds both.
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_table_lock = threading.Lock()


def _forget_locks() -> None:
    """Their holders did not come along."""
    global _table_lock
    _locks.clear()
    _table_lock = threading.Lock()


os.register_at_fork(after_in_child=_forget_locks)


def open_native(file: IO[bytes]) -> _native.File:
    name = str(getattr(file, "name", "<file>"))
    if _is_plain(file):
        file.flush()
        return _native.File.from_descriptor(name, file.fileno())
    reader = Reader(file, name)
    return _native.File.from_reader(name, reader.read, reader.size())


def _is_plain(file: Any) -> bool:
    """Whether its bytes are those of its descriptor, which can be read without a position."""
    if type(file).__module__ == "tempfile" and hasattr(file, "file"):
        file = file.file
    if type(file) in (io.BufferedReader, io.BufferedRandom):
        file = file.raw
    return type(file) is io.FileIO and file.readable() and _is_regular(file)


def _is_regular(file: io.FileIO) -> bool:
    return not file.closed and stat.S_ISREG(os.fstat(file.fileno()).st_mode)


class Reader:
    """Seeks and reads as one step."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name
        self._base = _file_under(file)
        self._process = 0

    def lock(self) -> Any:
        if self._process != os.getpid():
            if self._base and _is_shared_with_parent(self._base.fileno()):
                raise MatError(
                    f"{self._name}: this file object was opened before the process was forked, so "
                    "the processes would move each other's position; open it in each of them"
                )
            with _table_lock:
                self._lock = _locks.setdefault(id(self._base or self._file), threading.RLock())
            self._process = os.getpid()
        return self._lock

    def size(self) -> int:
        with self.lock():
            self._file.seek(0, os.SEEK_END)
            return self._file.tell()

    def read(self, offset: int, length: int) -> bytes:
        parts = []
        with self.lock():
            self._file.seek(offset)
            while length and (part := self._file.read(length)):
                parts.append(part)
                length -= len(part)
        return b"".join(parts)


def _file_under(file: Any) -> io.FileIO | None:
    """The file on disk under a wrapper such as gzip's, or under a member of an archive."""
    deepest, widest = 8, 256
    level = [file]
    for _ in range(deepest):
        for inner in level:
            if isinstance(inner, io.FileIO) and _is_regular(inner) and inner.readable():
                return inner
        wrappers = (one for one in level if isinstance(one, dict) or hasattr(type(one), "read"))
        level = gc.get_referents(*wrappers)[:widest]
        level = [one for one in level if not isinstance(one, (type, ModuleType))]
    return None


def _is_shared_with_parent(descriptor: int) -> bool:
    """A flag that means nothing for a regular file shows in the parent only if the two share it."""
    parent = Path("/proc", str(os.getppid()))
    try:
        if os.get_inheritable(descriptor) or not os.path.samestat(
            os.fstat(descriptor), (parent / "fd" / str(descriptor)).stat()
        ):
            return False
        fcntl.fcntl(
            descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_NONBLOCK
        )
        words = (parent / "fdinfo" / str(descriptor)).read_text().split()
    except OSError:
        return False
    return bool(int(words[words.index("flags:") + 1], 8) & os.O_NONBLOCK)
