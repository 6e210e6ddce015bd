"""Hands arrays to PyTorch, CuPy and JAX, none of which is imported until it is asked for."""

import sys
import warnings
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import MatWarning
from ._values import cupy_sparse, torch_sparse


@cache
def adapter(framework: str) -> Any:
    """What the native module calls `from_host`, `from_device` and `sparse` on."""
    return {"torch": _Torch, "cupy": _Cupy, "jax": _Jax}[framework]()


def _plain(array: NDArray[Any]) -> NDArray[Any]:
    """Complex numbers that NumPy has no type for get a last axis of 2, as they do on a GPU."""
    return array[..., None].view(array.dtype[0]) if array.dtype.names else array


class _Torch:
    sparse = staticmethod(torch_sparse)

    def __init__(self) -> None:
        import torch

        self._torch = torch
        self.from_device = torch.from_dlpack

    def has_gpu(self) -> bool:
        return bool(self._torch.cuda.is_available())

    def from_host(self, array: NDArray[Any], is_bfloat16: bool) -> Any:
        if is_bfloat16:
            return self._torch.from_numpy(_plain(array).view(np.int16)).view(self._torch.bfloat16)
        return self._torch.from_numpy(_plain(array))


class _Cupy:
    sparse = staticmethod(cupy_sparse)

    def __init__(self) -> None:
        import cupy

        self.from_device = cupy.from_dlpack

    def has_gpu(self) -> bool:
        return True


class _Jax:
    def __init__(self) -> None:
        import jax

        self._jax = jax

    def has_gpu(self) -> bool:
        return bool(self._jax.default_backend() == "gpu")

    def from_host(self, array: NDArray[Any], is_bfloat16: bool) -> Any:
        array = _plain(array).view(self._jax.numpy.bfloat16) if is_bfloat16 else _plain(array)
        self._check_narrowing(array)
        return self._jax.device_put(array, self._jax.local_devices(backend="cpu")[0])

    def from_device(self, array: Any) -> Any:
        self._check_narrowing(array)
        return self._jax.dlpack.from_dlpack(array)

    def _check_narrowing(self, array: Any) -> None:
        """Unless it is told otherwise, JAX turns 64-bit types into 32-bit ones without a word."""
        own = array.dtype[0] if array.dtype.names else array.dtype
        narrow = self._jax.dtypes.canonicalize_dtype(own)
        if narrow == own or not array.size:
            return
        remedy = 'jax.config.update("jax_enable_x64", True) keeps them'
        if own.kind in "fc":
            message = (
                f"JAX rounds {own} values to {narrow}; {remedy}, and a dtype ends this warning"
            )
            warnings.warn(message, MatWarning, stacklevel=1)
        elif not np.array_equal(numbers := _plain(np.asarray(array)), numbers.astype(narrow)):
            raise ValueError(f"JAX would wrap these {own} values around as {narrow}; {remedy}")

    def sparse(self, data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
        from jax.experimental.sparse import CSC

        return CSC((data, indices, indptr), shape=shape)


def release_caches(ordinal: int) -> None:
    """Free the device memory that their allocators keep unused."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if cupy:
        with cupy.cuda.Device(ordinal):
            cupy.get_default_memory_pool().free_all_blocks()
