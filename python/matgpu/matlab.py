"""The types of `scipy.io.matlab`: SciPy's own if it is installed, so that `isinstance` and `except`
work with either name, and else stand-ins that behave alike.
"""

import sys
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import MatError
from ._loadmat import loadmat, whosmat
from ._savemat import savemat

__all__ = [
    "MatReadError",
    "MatReadWarning",
    "MatWriteError",
    "MatWriteWarning",
    "MatlabFunction",
    "MatlabObject",
    "MatlabOpaque",
    "loadmat",
    "mat_struct",
    "savemat",
    "whosmat",
]


class MatReadError(Exception):
    """A file cannot be read."""


class MatWriteError(Exception):
    """A value cannot be written."""


class MatReadWarning(UserWarning):
    """A file has an oddity."""


class MatWriteWarning(UserWarning):
    """A value was left out, or the file has another format than was asked for."""


class mat_struct:
    """A struct whose fields are attributes. `_fieldnames` lists them."""


class _Marked(np.ndarray[Any, np.dtype[Any]]):
    def __new__(cls, input_array: Any) -> Any:
        return np.asarray(input_array).view(cls)


class MatlabFunction(_Marked):
    """A function handle."""


class MatlabOpaque(_Marked):
    """An object that cannot be decoded."""


class MatlabObject(_Marked):
    """An old-style object: a struct array with a `classname`."""

    def __new__(cls, input_array: Any, classname: str | None = None) -> Any:
        marked = super().__new__(cls, input_array)
        marked.classname = classname
        return marked

    def __array_finalize__(self, source: Any) -> None:
        self.classname = getattr(source, "classname", None)


if not TYPE_CHECKING:
    try:
        from scipy.io import matlab as _scipy
    except ImportError:
        pass
    else:
        _types = (name for name in __all__ if name.lower().startswith("mat"))
        globals().update({name: getattr(_scipy, name) for name in _types if hasattr(_scipy, name)})

#: Where older programs look for `mat_struct`.
mio5_params = sys.modules[__name__]


class UnreadableFile(MatError, MatReadError, ValueError, OSError, zlib.error):
    """SciPy raises one of these four for a bad file, depending on where it notices the fault."""
