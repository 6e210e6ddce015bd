"""`savemat`, which reads its values as SciPy's does and hands them to the writer of `save`."""

import sys
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import LimitError
from ._file import Variable
from ._native import DeviceArray
from ._objects import Categorical, Object, Table
from ._savable import Described, padded_units
from ._save import write
from ._structs import StructArray
from ._values import Opaque, Sparse

_HEADER_BYTES = 128
_LEFT_TO_SAVE = (Categorical, DeviceArray, Object, Opaque, Sparse, Table, Variable)


def savemat(
    file_name: Any,
    mdict: Any,
    appendmat: bool = True,
    format: str = "5",
    long_field_names: bool = False,
    do_compression: bool = False,
    oned_as: str = "row",
) -> None:
    """Save variables as `scipy.io.savemat` does. Arrays may be on a GPU.

    A variable of over 4 GiB, which SciPy refuses, makes it a v7.3 file, with a warning.

    Args:
        file_name: A path, or a binary file object. One that is past its start is added to.
        mdict: The variables by name. A name that starts with an underscore is left out.
        appendmat: Whether to try a name that cannot be written with ".mat" after it.
        format: "5", or "4".
        long_field_names: Whether a field's name may have 63 characters instead of 31.
        do_compression: Whether to deflate each variable.
        oned_as: "row" or "column", for arrays of one dimension.
    """
    if format not in ("4", "5"):
        raise ValueError(f"format is '4' or '5', not {format!r}; matgpu.save writes 7.3")
    if format == "4" and long_field_names:
        raise ValueError("a v4 file has no structs, so it takes no long_field_names")
    reading = _Reading(oned_as or "row", 63 if long_field_names else 31, format == "4")
    variables = {
        name: reading.value(value) for name, value in mdict.items() if reading.keeps(name, "_")
    }
    for message in reading.warnings:
        _warn(message)
    version = "4" if format == "4" else "7"
    try:
        too_large = _write(file_name, variables, version, bool(do_compression))
    except OSError:
        if not appendmat or not isinstance(file_name, str) or not _is_folder(file_name):
            raise
        too_large = _write(f"{file_name}.mat", variables, version, bool(do_compression))
    if too_large:
        _warn("a variable is too large for format 5, so the file is v7.3, which SciPy cannot read")


def _is_folder(name: str) -> bool:
    from pathlib import Path

    return not name.endswith(".mat") and Path(name).is_dir()


def _warn(message: str) -> None:
    from .matlab import MatWriteWarning

    warnings.warn(message, MatWriteWarning, stacklevel=3)


def _write_error(message: str) -> Exception:
    from .matlab import MatWriteError

    return MatWriteError(message)


def _write(target: Any, variables: dict[str, Any], version: str, compresses: bool) -> bool:
    """Says whether it had to write v7.3."""
    try:
        is_added = target.tell() > 0
    except (AttributeError, OSError):
        is_added = False
    start = _HEADER_BYTES if is_added and version != "4" else 0
    options = ("auto" if compresses else "none", None, None, False)
    try:
        write(target, variables, (version, *options), up_to_4_gib=True, start=start)
    except LimitError as error:
        if is_added or version == "4":
            raise _write_error(str(error)) from None
        write(target, variables, ("7.3", *options))
        return True
    return False


class _Reading:
    """Turns each value into one that `save` writes as SciPy would."""

    def __init__(self, oned_as: str, longest_field: int, is_level_4: bool) -> None:
        if oned_as not in ("row", "column"):
            raise ValueError(f"oned_as is 'row' or 'column', not {oned_as!r}")
        self._as_row, self._longest_field = oned_as == "row", longest_field
        self._is_level_4 = is_level_4
        self.warnings: list[str] = []

    def keeps(self, name: Any, bad_starts: str) -> bool:
        is_bad = isinstance(name, str) and name.startswith(tuple(bad_starts))
        if is_bad:
            self.warnings.append(
                f"Starting field name with {name[0]!r} is not allowed in MATLAB, "
                f"so {name!r} is left out"
            )
        return not is_bad

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind is float or (kind is str and "\0" not in value):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, _LEFT_TO_SAVE) or _is_left_to_save(value):
            return self._foreign(value)
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value))
        if all(hasattr(value, method) for method in ("keys", "values", "items")):
            return self._struct(value.items())
        if hasattr(value, "__dict__"):
            return self._struct(pair for pair in vars(value).items() if pair[0][:1] != "_")
        try:
            array = np.asanyarray(value)
        except ValueError:
            array = np.asanyarray(value, dtype=object)
        if array.dtype == object and array.ndim == 0:
            raise TypeError(f"Could not convert {value!r} (type {kind}) to array")
        return self._array(array)

    def _shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if len(shape) != 1:
            return shape or (1, 1)
        return (0, 0) if shape == (0,) else (1, *shape) if self._as_row else (*shape, 1)

    def _foreign(self, value: Any) -> Any:
        shape = tuple(getattr(value, "shape", ()))
        if len(shape) != 1 or self._as_row or isinstance(value, Categorical):
            return value
        is_ours = isinstance(value, DeviceArray)
        return value._with_shape((*shape, 1)) if is_ours else value.reshape((*shape, 1))

    def _check_fields(self, names: Any) -> None:
        if self._is_level_4:
            raise TypeError("a v4 file has no structs; use format='5'")
        for name in names:
            if len(name) > self._longest_field:
                raise ValueError(
                    f"Field names are restricted to {self._longest_field} characters, and "
                    f"{name!r} has {len(name)}; long_field_names=True allows 63"
                )

    def _struct(self, items: Any) -> dict[str, Any]:
        fields = {}
        for name, value in items:
            if not isinstance(name, str):
                self.warnings.append(f"a field's name must be a string, so {name!r} is left out")
            elif self.keeps(name, "_0123456789"):
                fields[name] = self.value(value)
        self._check_fields(fields)
        return fields

    def _array(self, array: NDArray[Any]) -> Any:
        kind, shape = array.dtype.kind, self._shape(array.shape)
        if type(array) is not np.ndarray:
            return self._subclass(array)
        if kind in "biufc":
            return self._numbers(array).reshape(shape)
        if kind in "UST":
            return self._text(array.astype(str) if kind == "S" else array)
        if names := array.dtype.names:
            return self._structs(shape, names, array)
        if kind != "O":
            raise TypeError(f"MATLAB has no class for {array.dtype}; convert it to numbers or text")
        if self._is_level_4:
            raise TypeError("a v4 file has no cell arrays; use format='5'")
        cells = array.ravel("F").tolist()
        if shape == (1, 1) and cells[0] is None:
            return {}  # That is how `loadmat` gives a struct without fields.
        return Described("cell", shape, [*map(self.value, cells)])

    def _structs(self, shape: tuple[int, ...], names: tuple[str, ...], array: Any) -> Described:
        self._check_fields(names)
        values = [self.value(row[name]) for row in array.ravel("F") for name in names]
        return Described("struct", shape, names, values)

    def _subclass(self, array: NDArray[Any]) -> Any:
        names = {kind.__name__ for kind in type(array).__mro__}
        if isinstance(array, StructArray):
            array._check()
            return self._structs(self._shape(array.shape), array.fields, array)
        if names & {"MatlabFunction", "MatlabOpaque"}:
            raise _write_error("a function handle or an undecoded object cannot be saved")
        if "MaskedArray" in names and np.ma.is_masked(array):
            self.warnings.append("a masked array is saved without its mask")
        plain = self._array(np.asarray(array))
        if class_name := "MatlabObject" in names and getattr(array, "classname", None):
            return Described("old-style object", class_name, plain)
        return plain

    def _numbers(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype.char in "egG":
            return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
        if self._is_level_4 and array.dtype.kind in "iu" and array.dtype.itemsize == 8:
            doubles = array.astype(np.float64)
            large = np.abs(doubles) >= 2**53
            if doubles[large].tolist() != array[large].tolist():
                raise ValueError(
                    "v4 holds doubles, which would round these integers; use format='5'"
                )
            return doubles
        return array

    def _text(self, strings: NDArray[Any]) -> Described:
        """The characters run along a new last axis, which is as long as the type is wide."""
        units = padded_units(np.atleast_1d(strings))
        if not units.size:
            return Described("text", (0,) * max(strings.ndim, 2), units.ravel())
        width = strings.dtype.itemsize // 4 if strings.dtype.kind == "U" else 0
        if (missing := width - units.shape[-1]) > 0:
            padding = [(0, 0)] * (units.ndim - 1) + [(0, missing)]
            units = np.pad(units, padding, constant_values=ord(" "))
        if self._is_level_4 and strings.dtype.itemsize == 4:
            units = units.reshape(self._shape(units.shape[:-1]))
        return Described("text", units.shape, units.ravel("F"))


def _is_left_to_save(value: Any) -> bool:
    """Sparse matrices, and arrays that NumPy cannot take as they are."""
    sparse = sys.modules.get("scipy.sparse")
    library = type(value).__module__.partition(".")[0]
    is_array = library in ("torch", "cupy", "cupyx", "jax", "jaxlib") and hasattr(value, "shape")
    return is_array or bool(sparse and sparse.issparse(value))
