"""Variables as Dask arrays."""

import uuid
from dataclasses import dataclass
from math import prod
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from . import _dtypes, _options
from ._file import Variable
from ._remote import Url


@dataclass(frozen=True)
class Blocks:
    """What `dask.array.from_array` slices."""

    variable: Variable
    device: str
    cast: str | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.variable.shape

    @property
    def ndim(self) -> int:
        return self.variable.ndim

    @property
    def dtype(self) -> np.dtype[Any]:
        scalar, is_complex = _dtypes.element_type(self.variable.dtype)
        return _dtypes.numpy_dtype(self.cast or scalar, is_complex)

    def __getitem__(self, index: Any) -> Any:
        block = self.variable.load(index, device=self.device, dtype=self.cast)
        return block if isinstance(block, np.ndarray) else block.cupy()


def to_dask(variable: Variable, chunks: Any, device: Any, dtype: Any) -> Any:
    if variable.kind != "array":
        raise TypeError(f"only a numeric or logical array can be a Dask array, not {variable!r}")
    kind, ordinal = _options.place(device)
    device = kind if isinstance(device, str) and device == "auto" else device
    # Without a number, each worker uses its own current device.
    device = device if isinstance(device, str) or ordinal is None else f"{kind}:{ordinal}"
    cast, is_complex = (None, False) if dtype is None else _dtypes.element_type(dtype)
    if is_complex and not _dtypes.element_type(variable.dtype)[1]:
        raise ValueError(f"{variable.path!r} is real, so its dtype cannot be a complex one")
    blocks = Blocks(variable, str(device), cast)
    if isinstance(chunks, str) and chunks == "auto":
        chunks = _block_shape(variable, blocks.dtype.itemsize)
    library: Any = np
    if kind == "cuda":
        import cupy as library  # type: ignore[no-redef]
    meta = library.empty((0,) * variable.ndim, blocks.dtype)
    name = f"matgpu-{tokenize(_identity(variable), blocks.device, blocks.cast, chunks)}"
    return da.from_array(blocks, chunks, name=name, asarray=False, fancy=False, meta=meta)


def _block_shape(variable: Variable, itemsize: int) -> tuple[int, ...]:
    """As many stored chunks as Dask's block size allows, taken in the order of the file."""
    room = parse_bytes(dask.config.get("array.chunk-size")) // itemsize
    # A slice can have fewer or more dimensions than the stored array.
    block = [*(variable.chunk_shape or ()), *(1,) * variable.ndim][: variable.ndim]
    for axis, extent in enumerate(variable.shape):
        block[axis] = max(1, min(extent, block[axis] * max(1, room // prod(block))))
    return tuple(block)


def _identity(variable: Variable) -> tuple[Any, ...]:
    """Dask reuses the results of tasks with the same name, so it must change with the file."""
    file = variable.file
    if not file._stamp:
        return (uuid.uuid4().hex,)
    if isinstance(file._source, Url):
        return file.name, file._stamp, variable.path
    status = file._source.stat()
    return str(file._source), status.st_ino, status.st_ctime_ns, file._stamp, variable.path
