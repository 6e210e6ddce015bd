"""What `values/scipy.rs` leaves to Python. Only rare values import SciPy."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._values import Opaque, Sparse


def warn(message: str) -> None:
    from .matlab import MatReadWarning

    warnings.warn(message, MatReadWarning, stacklevel=3)


def empty(shape: list[int]) -> NDArray[np.float64]:
    return np.empty(shape)


def complex_floats(array: NDArray[Any]) -> Any:
    """SciPy's type for complex integers or, where that would round them, one that does not."""
    numbers: NDArray[Any] = np.empty(array.shape, np.complex128, order="F")
    numbers.real, numbers.imag = parts = array["real"], array["imag"]
    size = array.itemsize // 2
    if size == 4 and ((narrow := numbers.astype(np.complex64)) == numbers).all():
        numbers = narrow
    elif size == 8 and (large := abs(numbers) >= 2**53).any():
        # Python compares a float with an integer exactly, which NumPy does not.
        doubles = numbers.real[large].tolist(), numbers.imag[large].tolist()
        if doubles != tuple(part[large].tolist() for part in parts):
            return array
    return numbers if numbers.ndim else numbers.item()


def sparse(matrix: Any, is_level_4: bool) -> Any:
    if isinstance(matrix, Sparse) and matrix.data.dtype.names:
        data = complex_floats(matrix.data)
        matrix = Sparse(data, matrix.indices, matrix.indptr, matrix.shape)
        return matrix if data.dtype.names else matrix.scipy()
    return matrix.tocoo() if is_level_4 and not isinstance(matrix, Sparse) else matrix


def make_matrices(variables: dict[str, Any]) -> None:
    """As in SciPy, `spmatrix` does not reach into cells and structs."""
    for name, value in variables.items():
        if type(value).__name__ in ("csc_array", "coo_array"):
            from scipy.sparse import coo_matrix, csc_matrix

            variables[name] = (csc_matrix if value.format == "csc" else coo_matrix)(value)


def old_style_object(elements: NDArray[Any], class_name: str) -> Any:
    from .matlab import MatlabObject

    return MatlabObject(elements, class_name)


def opaque(value: Opaque) -> Any:
    from .matlab import MatlabFunction, MatlabOpaque

    kind = MatlabFunction if value.class_name == "function_handle" else MatlabOpaque
    return kind(np.array(value, object))
