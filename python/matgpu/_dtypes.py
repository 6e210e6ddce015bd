"""Between NumPy's types and matgpu's, which are a scalar's name and whether it is complex."""

from typing import Any

import numpy as np


def numpy_dtype(scalar: str, is_complex: bool) -> np.dtype[Any]:
    if scalar == "bfloat16":
        try:
            import ml_dtypes  # noqa: F401 - importing it registers the type.
        except ImportError as error:
            raise TypeError("NumPy needs the ml_dtypes package for bfloat16") from error
    if not is_complex:
        return np.dtype(scalar)
    if scalar in ("float32", "float64"):
        return np.result_type(scalar, np.complex64)
    return np.dtype([("real", scalar), ("imag", scalar)])


def type_name(dtype: Any) -> str:
    """NumPy's name for one of its own types or PyTorch's."""
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype in ("bfloat16", "logical"):
        return dtype
    return str(np.dtype(dtype).name)


def element_type(dtype: Any) -> tuple[str, bool]:
    """The inverse of `numpy_dtype`, for any spelling of a type."""
    if isinstance(dtype, np.dtype) and dtype.names and dtype == numpy_dtype(dtype[0].name, True):
        return dtype[0].name, True
    name = type_name(dtype)
    bits = name.removeprefix("complex")
    return (name, False) if bits == name else (f"float{int(bits) // 2}", True)
