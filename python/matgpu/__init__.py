"""Load MATLAB MAT-files of every version straight onto the GPU, or into pinned NumPy arrays.

>>> import matgpu
>>> image = matgpu.load("scan.mat")["image"].torch()
>>> frame = matgpu.open("scan.mat")["volume"][:, :, 4]

`loadmat`, `savemat` and `whosmat` stand in for SciPy's.
Names are MATLAB's paths, such as "trials(2).x". Arrays are indexed as in NumPy.
"""

import os as _os
from typing import Any as _Any

from . import _native
from ._dataset import Dataset
from ._errors import CudaError, MatError, MatWarning
from ._file import MatFile, Variable
from ._file import open as open  # Not in `__all__`, so that `import *` keeps the built-in one.
from ._load import load, load_mat_pinned
from ._loader import Batch, Loader
from ._loadmat import loadmat, whosmat
from ._native import VERSION as _VERSION
from ._native import DeviceArray, HostMemory, Texture, device_count, release_cached_memory
from ._objects import Categorical, Object, Table
from ._save import Writer, create, save
from ._savemat import savemat
from ._structs import StructArray
from ._values import Opaque, Sparse

# Python warns of a fork beside any other thread.
_os.register_at_fork(before=_native.dismiss_idle_threads)

__version__ = _VERSION
__all__ = [
    "Batch",
    "Categorical",
    "CudaError",
    "Dataset",
    "DeviceArray",
    "HostMemory",
    "Loader",
    "MatError",
    "MatFile",
    "MatWarning",
    "Object",
    "Opaque",
    "Sparse",
    "StructArray",
    "Table",
    "Texture",
    "Variable",
    "Writer",
    "create",
    "device_count",
    "load",
    "load_mat_pinned",
    "loadmat",
    "release_cached_memory",
    "save",
    "savemat",
    "whosmat",
]


def __getattr__(name: str) -> _Any:
    # It imports SciPy, which takes far longer than all the rest.
    if name == "matlab":
        import importlib

        return importlib.import_module("matgpu.matlab")
    raise AttributeError(f"module 'matgpu' has no attribute {name!r}")
