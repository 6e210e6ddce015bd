"""Saving MAT-files."""

import os
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING, Any, Literal

from . import _native, _options
from ._file import MatFile
from ._remote import is_url

if TYPE_CHECKING:
    from ._native import SaveOptions

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Format = Literal["auto", "4", "6", "7", "7.3"]
Deflate = Literal["auto", "cpu", "gpu", "none"]


def save(
    path_or_file: Path | IO[bytes],
    variables: Mapping[str, Any],
    *,
    format: Format = "auto",
    deflate: Deflate = "auto",
    threads: int | None = None,
    stream: Any = None,
    sync: bool = True,
) -> None:
    """Save variables from host or GPU memory, with any strides, to a path or a binary file object.

    A dict is a struct, a list or an object array a cell array, a `StructArray` a struct array, and
    a 1-D array a row. A Dask array or a `Variable` is read a slab at a time. What MATLAB would
    reject is refused before anything is written. A path gets its new file whole, or keeps the old.

    Args:
        format: "auto" is "7", unless a variable of 2 GiB or `deflate="none"` needs "7.3".
        deflate: Where arrays are compressed. "auto" does it on the GPU for those that are there.
        threads: The most threads to keep busy. By default, all cores.
        stream: The CUDA stream that wrote the arrays. Without one, it waits for the whole device.
        sync: Whether to wait until a path's file is on the disk.
    """
    if not isinstance(variables, Mapping):
        raise TypeError(f"variables must be a dict of names, not {type(variables).__name__}")
    if isinstance(variables, MatFile):
        variables._file.check_all_named()
    options = _native_options(format, deflate, threads, stream, sync)
    write(path_or_file, dict(variables), options)


def write(
    path_or_file: Path | IO[bytes],
    variables: dict[str, Any],
    options: "SaveOptions",
    *,
    up_to_4_gib: bool = False,
    start: int = 0,
) -> None:
    """A file object gets the bytes from `start` on."""
    if is_url(path_or_file):
        raise ValueError("cannot save to a URL; give the file object that fsspec.open makes of it")
    if isinstance(path_or_file, str | bytes | os.PathLike):
        return _native.save(os.fsdecode(path_or_file), variables, options, up_to_4_gib)
    if not hasattr(path_or_file, "write"):
        raise TypeError(f"cannot save to a {type(path_or_file).__name__}; give a path or a file")
    import shutil
    import tempfile

    # Threads write at offsets, and lengths are filled in last, which a file object cannot take.
    with tempfile.TemporaryFile() as whole:
        _native.save(whole.fileno(), variables, options, up_to_4_gib)
        whole.seek(start)
        shutil.copyfileobj(whole, path_or_file)


class Writer:
    """A v7.3 file that is written a variable or a frame at a time. `matgpu.create` makes one.

    Each call has finished with its arrays when it returns. The file takes its name when it is
    closed. An exception that leaves a `with` block discards it, and the old file stays.
    """

    __module__ = "matgpu"

    def __init__(self, native: _native.Writer) -> None:
        self._native = native

    def __setitem__(self, name: str, value: Any) -> None:
        """Write a whole variable, as `matgpu.save` would."""
        self._native.add(name, value)

    def append(self, name: str, frame: Any) -> None:
        """Add an array along a new last axis: numbers make a row, and vectors a matrix."""
        self._native.append(name, frame)

    def close(self) -> None:
        """Finish the file and give it its name."""
        self._native.close(True)

    def discard(self) -> None:
        """Give the file up, unless it is closed already."""
        self._native.close(False)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self._native.close(error_type is None)


def create(
    path: Path,
    *,
    deflate: Deflate = "auto",
    threads: int | None = None,
    stream: Any = None,
    sync: bool = True,
) -> Writer:
    """Start a v7.3 file that may be larger than memory, with the options of `matgpu.save`."""
    options = _native_options("7.3", deflate, threads, stream, sync)
    return Writer(_native.Writer(os.fsdecode(path), options))


def _native_options(
    format: Format, deflate: Deflate, threads: int | None, stream: Any, sync: bool
) -> "SaveOptions":
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads}")
    return str(format), deflate, threads, _options.stream_handle(stream), bool(sync)
