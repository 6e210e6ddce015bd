"""The values that are neither dense arrays nor Python's own, and what makes them for Rust."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from operator import eq, ge, gt, le, lt, ne
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import MatWarning
from ._structs import StructArray


@dataclass(frozen=True)
class Opaque:
    """A function handle, an object of Java or COM, or one that a warning says is not decoded."""

    class_name: str


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix in 0-based CSC form: on the GPU, or on the host where SciPy cannot hold it."""

    data: Any
    indices: Any
    indptr: Any
    shape: tuple[int, int]

    @property
    def dtype(self) -> Any:
        """NumPy's type for the values."""
        return self.data.dtype

    @property
    def nnz(self) -> int:
        """The number of stored values."""
        return len(self.data)

    def __eq__(self, other: Any) -> Any:
        return self.scipy() == (other.scipy() if isinstance(other, Sparse) else other)

    def __ne__(self, other: Any) -> Any:
        return self.scipy() != (other.scipy() if isinstance(other, Sparse) else other)

    __hash__ = object.__hash__

    def torch(self) -> Any:
        """A `torch.sparse_csc` tensor over the same memory."""
        import torch

        data, indices, indptr = map(torch.from_dlpack, (self.data, self.indices, self.indptr))
        return torch_sparse(data, indices, indptr, self.shape)

    def cupy(self) -> Any:
        """A `cupyx.scipy.sparse.csc_matrix` over the same memory."""
        return cupy_sparse(self.data.cupy(), self.indices.cupy(), self.indptr.cupy(), self.shape)

    def scipy(self) -> Any:
        """A `scipy.sparse.csc_array` on the host."""
        from scipy.sparse import csc_array

        return csc_array(tuple(map(np.asarray, (self.data, self.indices, self.indptr))), self.shape)


def torch_sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    import torch

    return torch.sparse_csc_tensor(
        indptr, indices, data, shape, device=data.device, check_invariants=False
    )


def cupy_sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    from cupyx.scipy.sparse import csc_matrix

    if indices.dtype != np.int32:
        raise ValueError("the matrix needs 64-bit indices, and CuPy's have 32")
    with data.device:
        return csc_matrix((data, indices, indptr), shape=shape)


@cache
def _csc_array() -> Any:
    try:
        from scipy.sparse import csc_array
    except ImportError:
        return None
    return csc_array


@cache
def _blank_scipy_state(dtype: np.dtype[Any]) -> dict[str, Any]:
    blank = Sparse(np.zeros(0, dtype), np.zeros(0, int), np.zeros(2, int), (1, 1))
    return dict(vars(blank.scipy()))


def sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    suits_scipy = isinstance(data, np.ndarray) and data.dtype.char in "?bBhHiIlLqQfdFD"
    if not (suits_scipy and (csc_array := _csc_array())):
        return Sparse(data, indices, indptr, shape)
    # Built as a pickle is restored. The constructor would validate the matrix again, which takes
    # several times as long as loading a small one.
    matrix = csc_array.__new__(csc_array)
    state = _blank_scipy_state(data.dtype)
    vars(matrix).update(state, data=data, indices=indices, indptr=indptr, _shape=shape)
    return matrix


class EmptyText(str):
    """The empty string, from a char array of another shape than 0x0, which saving gives back."""

    shape: tuple[int, ...]

    def __new__(cls, shape: Sequence[int]) -> "EmptyText":
        text = super().__new__(cls)
        text.shape = tuple(shape)
        return text

    def __getnewargs__(self) -> tuple[Any]:
        return (self.shape,)


def struct_array(elements: NDArray[np.object_], fields: Sequence[str]) -> StructArray:
    array = elements.view(StructArray)
    array._fields = tuple(fields)
    return array


def text_array(points: NDArray[np.uint32], shape: list[int]) -> NDArray[np.str_]:
    """The rows of a char array, from a column of code points for each."""
    return points.T.view(f"U{len(points)}").reshape((shape[0], *shape[2:]), order="F")


def compare(value: Any, other: Any, operation: int) -> Any:
    """Compares by value, with one of the operators in the order of Python's C API."""
    if isinstance(value, np.ndarray) and not np.isscalar(other) and hasattr(other, "shape"):
        is_cupy = type(other).__module__.partition(".")[0] == "cupy"
        other = other.get() if is_cupy else other.cpu() if hasattr(other, "cpu") else other
        other = np.asarray(other)
    result = (lt, le, eq, ne, gt, ge)[operation](value, other)
    return result.item() if isinstance(result, np.ndarray) and result.size == 1 else result


def warn(message: str) -> None:
    warnings.warn(message, MatWarning, stacklevel=3)
