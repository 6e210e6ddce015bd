"""A lazily read file, and the variables in it."""

import os
from collections.abc import Iterator, KeysView, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _display, _indexing, _native
from ._errors import MatError
from ._load import load
from ._objects import reshaped
from ._options import Names
from ._remote import Url
from ._sources import Source, is_path, located, open_native, rereadable
from ._values import compare

_MAPPINGS = ("table", "map", "object")


class MatFile(Mapping[str, "Variable"]):
    """A MAT-file of which only the variables' headers have been read.

    Its keys are the names of the variables, but any MATLAB path can be looked up. It can be
    shared by threads and forked processes. One made from a path, a URL or bytes can be pickled; it
    then refuses a file that has changed.
    """

    def __init__(self, path: Source, *, storage_options: Mapping[str, Any] | None = None) -> None:
        path = located(path, storage_options)
        self._source: Any = rereadable(path)
        self._opened: _native.File | None = open_native(self._source)
        if is_path(path):
            self._source = Path(os.fsdecode(self._source)).absolute()
        self._stamp = _stamp(self._source, self._opened)

    @classmethod
    def _unopened(cls, url: Url) -> "MatFile":
        file = cls.__new__(cls)
        file._source, file._opened, file._stamp = url, None, None
        return file

    @property
    def _file(self) -> _native.File:
        opened = self._opened
        if opened is None:
            opened = open_native(self._source)
            stamp = _stamp(self._source, opened)
            if stamp != (self._stamp or stamp):
                raise MatError(f"{opened.name}: it has changed since it was opened; open it again")
            self._opened, self._stamp = opened, stamp
        return opened

    @property
    def name(self) -> str:
        """What errors call it: its path, if it has one."""
        return self._source.name if isinstance(self._source, Url) else self._file.name

    @property
    def version(self) -> str:
        """The format: "4", "7.3", or "5" for what `save -v6` and `save -v7` write."""
        return self._file.version

    def load(self, variables: Names | None = None, **options: Any) -> dict[str, Any]:
        """Load variables, with the options of `matgpu.load`."""
        return load(self._file, variables, **options)

    def tree(self, depth: int | None = None) -> _display.Tree:
        """What `matgpu info` prints, as a string that a notebook shows as a tree that folds.

        By default it has every level, with long arrays cut short.
        """
        return _display.tree(self._file, depth)

    def close(self) -> None:
        """Give up the file descriptor. Using the file or its variables again reopens it."""
        self._opened = None

    def __getitem__(self, path: str) -> "Variable":
        if not isinstance(path, str):
            raise KeyError(path)
        found = self._file.describe(path)
        (path,) = self._file.expand(path)
        kind = _StructArray if found.kind == "struct" else Variable
        is_one_struct = found.kind == "struct" and prod(found.shape) == 1
        if found.kind in _MAPPINGS or (is_one_struct and not path.endswith("(:)")):
            kind = _Members
        chunk_shape = tuple(found.chunk_shape) if found.chunk_shape else None
        return kind(
            *(self, path, found.kind, found.matlab_class, tuple(found.shape), found.dtype),
            *(tuple(found.fields), found.compressed, chunk_shape),
        )

    def __contains__(self, path: Any) -> bool:
        try:
            return super().__contains__(path)
        except ValueError:
            return False

    def __iter__(self) -> Iterator[str]:
        return iter(self._file.names())

    def __len__(self) -> int:
        return len(self._file.names())

    def __enter__(self) -> "MatFile":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        is_view = isinstance(self._source, memoryview)
        source = bytes(self._source) if is_view else self._source
        return {"_source": source, "_opened": None, "_stamp": self._stamp}

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        try:
            return _display.of_file(self._file)
        except (OSError, MatError):
            return f"<matgpu.MatFile {self._source!r}, which cannot be opened>"

    # A mapping would compare every variable, and have no hash.
    __eq__ = object.__eq__
    __hash__ = object.__hash__


def _stamp(source: Any, opened: _native.File) -> tuple[Any, ...] | None:
    if isinstance(source, Url):
        return *source.version, opened.fingerprint
    if not isinstance(source, Path):
        return None
    status = source.stat()
    return status.st_size, status.st_mtime_ns, opened.fingerprint


def open(path: Source, *, storage_options: Mapping[str, Any] | None = None) -> MatFile:
    """Open a path, a URL, bytes or a binary file object without loading it, or starting CUDA."""
    return MatFile(path, storage_options=storage_options)


@dataclass(frozen=True, eq=False, repr=False)
class Variable:
    """A value in a file. Indexing it loads only that part, into NumPy. It can be pickled."""

    file: MatFile
    #: MATLAB's path to it.
    path: str
    #: "array", "text", "sparse", "cell", "struct" or "opaque"; or for an object "string",
    #: "datetime", "duration", "categorical", "enumeration", "table", "map", "object" or
    #: "object_array".
    kind: str
    #: What MATLAB's `class` would say.
    matlab_class: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    #: Those of a struct, or a table's columns, a map's keys or an object's properties.
    fields: tuple[str, ...] = ()
    #: Whether the data of an array is compressed in the file.
    compressed: bool = False
    #: That of the chunks in which a v7.3 array is stored, if it is.
    chunk_shape: tuple[int, ...] | None = None

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of its data once loaded. For a cell or struct, this reads all the headers."""
        if self.kind == "array":
            return self.size * self.dtype.itemsize
        return self.file._file.describe_deeply(self.path, None).nbytes

    @property
    def T(self) -> "Transposed":
        """A lazy view with the axes reversed, which is how h5py shows a v7.3 array."""
        if self.kind != "array":
            raise AttributeError(f"only a numeric or logical array has .T, not a {self.kind}")
        return Transposed(self)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.fields)

    def load(self, index: Any = None, *, out: Any = None, **options: Any) -> Any:
        """Load it with the options of `matgpu.load`, so onto the GPU by default.

        `index` takes a part of a numeric array, as in `load(np.s_[:, :, 4])`. It may hold
        integers, slices, `...`, `None` and one list. Of a sparse matrix it takes `[:, 3:9]`.
        """
        if index is None:
            return self.file.load(self.path, out=out, **options)[self.path]
        if self.kind == "sparse":
            subscripts, rest = _indexing.columns(index, self.shape)
            if rest is not None:
                raise IndexError("of a sparse matrix, load takes only a range of whole columns")
            return self.file.load(self.path + subscripts, out=out, **options).popitem()[1]
        cut = _indexing.cut(index, self.shape)
        if self.kind != "array" or not cut.is_basic:
            raise IndexError(
                "load takes only integers, slices and one list with no integer apart from it, "
                "and only of a numeric array"
            )
        path = self.path + cut.subscripts
        return self.file.load(path, out=out, _shape=cut.final_shape(), **options)[path]

    def to_dask(self, chunks: Any = "auto", *, device: Any = "cpu", dtype: Any = None) -> Any:
        """A Dask array whose blocks the workers load, as NumPy arrays or on "cuda" as CuPy's.

        By default the blocks are whole multiples of the file's chunks. Every worker must see the
        file at the same path.
        """
        from ._dask import to_dask

        return to_dask(self, chunks, device, dtype)

    def __getitem__(self, index: Any) -> Any:
        """What NumPy's index picks, or for the name of a field, that field's `Variable`."""
        if isinstance(index, str):
            return self.file[self.file._file.field_path(self.path, index)]
        if self.kind == "sparse":
            subscripts, rest = _indexing.columns(index, self.shape)
            part = self.file.load(self.path + subscripts, device="cpu").popitem()[1]
            return part if rest is None else part[rest]
        if self.kind in ("text", "opaque", *_MAPPINGS):
            whole = self.load(device="cpu")
            return (
                whole if index is ... or (isinstance(index, tuple) and not index) else whole[index]
            )
        cut = _indexing.cut(index, self.shape)
        path = self.path + cut.subscripts
        return reshaped(self.file.load(path, device="cpu")[path], cut.shape)[(*cut.rest,)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a variable in a file reaches NumPy only by being loaded")
        if self.kind in _MAPPINGS:
            raise TypeError(f"a {self.matlab_class} object is no array; index it by a name")
        whole = self.load(device="cpu")
        is_bare = self.kind in ("string", "enumeration")
        array = np.asarray(reshaped(whole, self.shape) if is_bare else whole, dtype)
        return array.reshape(self.shape) if self.kind == "struct" else array

    def __contains__(self, item: Any) -> bool:
        """Whether a struct has this field, or any other value has this element."""
        if self.kind in ("struct", "table", "object"):
            return item in self.fields
        if self.kind in ("string", "enumeration"):
            return item in np.asarray(self)
        return item in self.load(device="cpu")

    def __eq__(self, other: Any) -> Any:
        return compare(self.load(device="cpu"), other, 2)

    def __ne__(self, other: Any) -> Any:
        return compare(self.load(device="cpu"), other, 3)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        is_number = self.kind == "array" and self.size == 1
        return bool(self.load(device="cpu")) if is_number else self.size > 0

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"a {self.matlab_class} object has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        # Indexing row by row would read most of the variable for each.
        return iter(np.asarray(self))

    def __repr__(self) -> str:
        return _display.of_variable(self)


class _StructArray(Variable):
    def keys(self) -> KeysView[str]:
        """The names of the fields, each of which gives a column."""
        return dict.fromkeys(self.fields).keys()


class _Members(Variable, Mapping[str, Variable]):
    """A 1x1 struct, a table, a map or an object, which maps its `fields` to their `Variable`s."""

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)


@dataclass(frozen=True, eq=False)
class Transposed:
    """A numeric `Variable` with its axes reversed. Indexing it loads only that part."""

    T: Variable

    @property
    def shape(self) -> tuple[int, ...]:
        return self.T.shape[::-1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.T.dtype

    @property
    def ndim(self) -> int:
        return self.T.ndim

    @property
    def size(self) -> int:
        return self.T.size

    @property
    def nbytes(self) -> int:
        return self.T.nbytes

    def __getitem__(self, index: Any) -> Any:
        cut = _indexing.cut(index, self.shape)
        if len(cut.indices) > self.ndim:
            raise IndexError(f"the index has more axes than the array's {self.ndim}")
        own = _indexing.Cut(cut.indices[::-1])
        path = self.T.path + own.subscripts
        return self.T.file.load(path, device="cpu", _shape=own.shape)[path].T[(*cut.rest,)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.T.__array__(dtype, copy).T

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))
