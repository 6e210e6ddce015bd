"""Says what an object is saved as, for those that `save/convert.rs` does not know by itself.

Each answer is a tuple that starts with the name of its form.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._dtypes import element_type
from ._file import Variable
from ._objects import Categorical, Object, Table
from ._out import _row_major
from ._structs import StructArray
from ._values import EmptyText, Opaque, Sparse

Form = tuple[Any, ...]

_SCALARS = {"bool", "bfloat16", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Described:
    """A value whose form is settled already."""

    def __init__(self, *form: Any) -> None:
        self.form = form


def describe(value: Any) -> Form:
    if isinstance(value, Described):
        return value.form
    if isinstance(value, np.ndarray):
        return _numpy(value)
    if isinstance(value, str):
        units = _units(value)
        shape = value.shape if isinstance(value, EmptyText) else (min(len(units), 1), len(units))
        return "text", shape, units
    if isinstance(value, np.generic):
        return "as", np.asarray(value)
    if isinstance(value, int):
        return "as", _integer(value)
    if isinstance(value, float | complex):
        return "as", np.asarray(value)
    if value is None:
        return "as", np.empty((0, 0))
    if isinstance(value, bytes | bytearray):
        return "as", np.frombuffer(value, np.uint8)
    if isinstance(value, Variable):
        return "variable", value.file._file, value.path
    if isinstance(value, Table | Object | Categorical):
        raise TypeError(_refusal(value))
    if isinstance(value, Mapping):
        return "as", dict(value)
    if isinstance(value, list | tuple):
        return "as", list(value)
    if isinstance(value, Opaque):
        return "object", value.class_name
    if isinstance(value, Sparse):
        return "sparse", value.shape, value.indptr, value.indices, value.data
    return _foreign(value)


def _refusal(value: Table | Object | Categorical) -> str:
    """Saved as the mapping or the array that it resembles, it would not come back as itself."""
    if isinstance(value, Categorical):
        return "a categorical cannot be saved; save its .codes and .categories"
    remedy = "its .data" if value.class_name in ("gpuArray", "dlarray") else "dict(it), a struct"
    return f"a {value.class_name} object cannot be saved; leave it out, or save {remedy}"


def _integer(value: int) -> NDArray[Any]:
    """A double, as MATLAB's own numbers are, unless that would round it."""
    if not -(2**63) <= value < 2**64:
        raise ValueError(f"no class of MATLAB's holds {value}; make it a float or a string")
    return np.asarray(float(value) if abs(value) <= 2**53 else int(value))


def _is(value: Any, module: str, name: str) -> bool:
    """Nothing is imported: a library that is not loaded has made no objects."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _foreign(value: Any) -> Form:
    if _is(value, "torch", "Tensor"):
        return _torch(value)
    if _is(value, "cupyx.scipy.sparse", "spmatrix"):
        return "as", value.get()
    if _is(value, "scipy.sparse", "sparray") or _is(value, "scipy.sparse", "spmatrix"):
        return _scipy_sparse(value)
    if _is(value, "dask.array", "Array"):
        return _dask(value)
    if _is(value, "jax", "Array"):
        if [device.platform for device in value.devices()] != ["gpu"]:
            return "as", np.asarray(value)
        # The interface has no name for bfloat16.
        value = value.astype("float32") if value.dtype.name == "bfloat16" else value
        value.block_until_ready()
    if hasattr(value, "__cuda_array_interface__"):
        interface = value.__cuda_array_interface__
        item = np.dtype(interface["typestr"])
        shape, dtype = interface["shape"], value.dtype if item.kind == "V" else item
        strides = interface.get("strides") or _row_major(shape, item.itemsize)
        return "memory", value, interface["data"][0], True, *_element(dtype), shape, strides
    # A table would lose the names of its columns.
    if hasattr(value, "__array__") and not hasattr(value, "columns"):
        return "as", np.asarray(value)
    raise TypeError(
        f"a {type(value).__name__} object cannot be saved; make it an array, string, dict or list"
    )


def _element(dtype: Any) -> tuple[str, bool]:
    scalar, is_complex = element_type(dtype)
    if scalar not in _SCALARS:
        raise TypeError(f"MATLAB has no class for {dtype}; convert it to a type that it has")
    return scalar, is_complex


def _numpy(array: NDArray[Any]) -> Form:
    if _is(array, "numpy.ma", "MaskedArray"):
        raise TypeError("a masked array would lose its mask; save array.filled() and array.mask")
    shape = (1,) * (2 - array.ndim) + array.shape
    names, kind = array.dtype.names, array.dtype.kind
    if isinstance(array, StructArray):
        array._check()
        fields = array.fields
        return "struct", shape, fields, [row[name] for row in array.ravel("F") for name in fields]
    array = np.asarray(array)
    if kind == "O":
        return "cell", shape, array.ravel("F").tolist()
    if kind in "Mm":
        raise TypeError(
            "times cannot be saved, as MATLAB has no class for them but objects; "
            "save their .astype('int64') or .astype(str)"
        )
    if kind in "UST":
        return _text(array.astype(str) if kind == "S" else array)
    is_complex = names == ("real", "imag") and array.dtype[0].name in _SCALARS - {"bool"}
    if names is not None and not (is_complex and element_type(array.dtype)[1]):
        return "struct", shape, names, [row[name] for row in array.ravel("F") for name in names]
    return (
        "memory",
        array,
        array.ctypes.data,
        False,
        *_element(array.dtype),
        array.shape,
        array.strides,
    )


def _units(text: str) -> NDArray[np.uint16]:
    return np.frombuffer(text.encode("utf-16-le", "surrogatepass"), np.uint16)


def _text(strings: NDArray[Any]) -> Form:
    """The inverse of `_values.text_array`. Short rows get spaces, as from MATLAB's `char`."""
    if strings.ndim == 0:
        return "as", str(strings)
    units = np.moveaxis(padded_units(strings), -1, 1)
    return "text", units.shape, units.ravel("F")


def padded_units(strings: NDArray[Any]) -> NDArray[np.uint16]:
    """The UTF-16 units of each string, along a new last axis."""
    rows = [_units(row) for row in strings.ravel("F").tolist()]
    units = np.full((len(rows), max(map(len, rows), default=0)), ord(" "), np.uint16)
    for place, row in zip(units, rows, strict=True):
        place[: len(row)] = row
    return units.reshape((*strings.shape, units.shape[1]), order="F")


def _scipy_sparse(matrix: Any) -> Form:
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsc()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    count = matrix.nnz
    return "sparse", matrix.shape, matrix.indptr, matrix.indices[:count], matrix.data[:count]


def _torch(tensor: Any) -> Form:
    torch, tensor = sys.modules["torch"], tensor.detach()
    if tensor.layout != torch.strided:
        matrix = tensor.cpu().to_sparse_coo()
        if (matrix.sparse_dim(), matrix.dense_dim()) != (2, 0):
            raise ValueError("MATLAB's sparse arrays have two dimensions; save tensor.to_dense()")
        # PyTorch's own CSC layout would warn that it is in beta.
        by_column = matrix.t().coalesce()
        columns, rows = by_column.indices().numpy()
        starts = np.searchsorted(columns, np.arange(matrix.shape[1] + 1))
        return "sparse", matrix.shape, starts, rows, by_column.values()
    tensor = tensor if tensor.is_cuda else tensor.cpu()
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
        if tensor.is_cuda:
            torch.cuda.current_stream(tensor.device).synchronize()
    strides = [stride * tensor.element_size() for stride in tensor.stride()]
    element = _element(tensor.dtype)
    return "memory", tensor, tensor.data_ptr(), tensor.is_cuda, *element, tensor.shape, strides


def _dask(array: Any) -> Form:
    if np.isnan(array.size):
        raise ValueError("the Dask array's shape is unknown; call compute_chunk_sizes() first")
    array = array[(None,) * (2 - array.ndim)]

    def read(ranges: list[tuple[int, int]]) -> Any:
        return array[tuple(slice(*ends) for ends in ranges)].compute()

    return "lazy", read, *_element(array.dtype), array.shape, array.chunksize
