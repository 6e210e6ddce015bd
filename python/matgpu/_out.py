"""Describes the caller's own arrays, for loads that fill them."""

import sys
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import element_type


class Out(NamedTuple):
    address: int
    on_device: bool
    scalar: str
    is_complex: bool
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def describe(array: Any) -> Out:
    torch = sys.modules.get("torch")
    if torch and isinstance(array, torch.Tensor):
        if array.is_conj() or array.is_neg():
            raise ValueError("out is a lazily conjugated or negated view")
        if not array.is_cuda:
            array = array.numpy()
    if isinstance(array, np.ndarray):
        interface, on_device = array.__array_interface__, False
    elif hasattr(array, "__cuda_array_interface__"):
        interface, on_device = array.__cuda_array_interface__, True
    else:
        raise TypeError(f"out must be a NumPy, PyTorch or CuPy array, not {type(array).__name__}")

    address, is_read_only = interface["data"]
    if is_read_only:
        raise ValueError("out is read-only")
    # The interface has no name for bfloat16.
    is_nameless = interface["typestr"][1] == "V"
    dtype = array.dtype if is_nameless else np.dtype(interface["typestr"])
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        raise ValueError(f"{dtype} is not in this machine's byte order")
    element = element_type(dtype)
    shape = tuple(interface["shape"])
    strides = interface.get("strides") or _row_major(shape, np.dtype(interface["typestr"]).itemsize)
    if any(stride < 0 for stride in strides):
        raise ValueError("out has a negative stride")
    missing = max(0, 2 - len(shape))
    return Out(address, on_device, *element, shape + (1,) * missing, (*strides, *(0,) * missing))


def _row_major(shape: tuple[int, ...], stride: int) -> list[int]:
    strides = []
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent
    return strides[::-1]
