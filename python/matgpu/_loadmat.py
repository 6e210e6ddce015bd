"""`loadmat` and `whosmat`, with SciPy's arguments and results."""

import errno
import os
import re
from collections.abc import Iterable
from typing import Any

from . import _native
from ._errors import MatError
from ._file import MatFile
from ._remote import is_url
from ._sources import open_native

#: SciPy calls any shorter file truncated.
_SHORTEST_FILE = 20


def loadmat(
    file_name: Any,
    mdict: dict[str, Any] | None = None,
    appendmat: bool = True,
    *,
    spmatrix: bool = True,
    variable_names: str | Iterable[str] | None = None,
    byte_order: str | None = None,
    mat_dtype: bool = False,
    squeeze_me: bool = False,
    chars_as_strings: bool = True,
    matlab_compatible: bool = False,
    struct_as_record: bool = True,
    verify_compressed_data_integrity: bool = True,
    uint16_codec: str | None = None,
    simplify_cells: bool = False,
) -> dict[str, Any]:
    """Load a MAT-file of any version into NumPy, in the forms that `scipy.io.loadmat` gives.

    Args:
        file_name: Anything that `matgpu.load` takes.
        mdict: A dict to put the variables in, and to return.
        appendmat: Whether to try a name that cannot be opened with ".mat" after it.
        spmatrix: Whether a sparse variable is a `csc_matrix`, or else a `csc_array`.
        variable_names: The only variables to load. Those that are not there are left out.
        byte_order: Not needed, as the file tells it. The same goes for `uint16_codec`.
        mat_dtype: Whether an array has the type of its class, or else the one it is stored in.
        squeeze_me: Whether to drop dimensions of 1, and make one element a Python value.
        chars_as_strings: Whether text is an array of rows, or else of characters.
        matlab_compatible: Sets `mat_dtype`, and clears `squeeze_me` and `chars_as_strings`.
        struct_as_record: Whether a struct is a record, or else a `mat_struct`.
        verify_compressed_data_integrity: Whether to check the checksums of a v7 file.
        simplify_cells: Whether to squeeze, and make structs dicts and their vectors lists.
    """
    if matlab_compatible:
        mat_dtype, squeeze_me, chars_as_strings = True, False, False
    forms = (
        bool(squeeze_me or simplify_cells),
        bool(chars_as_strings),
        bool(struct_as_record and not simplify_cells),
        bool(simplify_cells),
        bool(spmatrix),
    )
    try:
        file = _open(file_name, appendmat)
        names = None if variable_names is None else _present(file, variable_names)
        variables = file.loadmat(
            names, not mat_dtype, bool(verify_compressed_data_integrity), forms
        )
    except MatError as error:
        raise _unreadable(error, file_name) from None
    if mdict is None:
        return variables
    mdict.update(variables)
    return mdict


def whosmat(
    file_name: Any, appendmat: bool = True, **kwargs: Any
) -> list[tuple[str, tuple[int, ...], str]]:
    """Each variable's name, shape and class, as from `scipy.io.whosmat`.

    It takes the options of `loadmat`. `squeeze_me` and `chars_as_strings` change the shapes.
    """
    if unknown := kwargs.keys() - (loadmat.__kwdefaults__ or {}).keys():
        raise TypeError(f"whosmat() got an unexpected keyword argument {min(unknown)!r}")
    is_plain = not kwargs.get("matlab_compatible")
    squeezes = kwargs.get("simplify_cells") or (is_plain and kwargs.get("squeeze_me"))
    joins_chars = is_plain and kwargs.get("chars_as_strings", True)

    def row(name: str, found: _native.Description) -> tuple[str, tuple[int, ...], str]:
        shape = found.shape[:-1] if found.kind == "text" and joins_chars else found.shape
        return name, tuple(n for n in shape if n != 1 or not squeezes), _class_of(found)

    try:
        file = _open(file_name, appendmat)
        file.check_all_named()
        return [row(name, file.describe_deeply(name, 0)) for name in file.names()]
    except MatError as error:
        raise _unreadable(error, file_name) from None


def _class_of(found: _native.Description) -> str:
    name = found.matlab_class
    if found.kind == "sparse" and name != "logical":
        return "sparse"
    if found.kind == "struct" and name != "struct":
        return "object"
    return "function" if name == "function_handle" else name


def _open(source: Any, appendmat: bool) -> _native.File:
    if isinstance(source, MatFile):
        return source._file
    # To SciPy, bytes are a name. No name has a NUL, and every MAT-file does.
    if isinstance(source, bytes) and b"\0" not in source:
        source = os.fsdecode(source)
    try:
        return open_native(source)
    except TypeError as error:
        raise OSError(str(error)) from None
    except OSError as error:
        ends_in_name = isinstance(source, str) and not re.search(r"://.*(\?|::)", source)
        if appendmat and ends_in_name and not source.endswith(".mat"):
            return _open(f"{source}.mat", False)
        if isinstance(error, FileNotFoundError) and not is_url(source):
            code = errno.ENOENT
            raise FileNotFoundError(code, os.strerror(code), os.fspath(source)) from None
        raise


def _present(file: _native.File, variable_names: str | Iterable[str]) -> list[str]:
    wanted = {variable_names} if isinstance(variable_names, str) else set(variable_names)
    names = [name for name in file.names() if name in wanted]
    if len(names) < len(wanted):
        file.check_all_named()  # The others may be what is damaged.
    return names


def _unreadable(error: MatError, source: Any) -> Exception:
    """Programs look for SciPy's words in the message, so they come before ours."""
    from .matlab import UnreadableFile

    message = str(error)
    if type(error) is not MatError:
        return UnreadableFile(message)
    variable = re.search(r'variable "(\w+)', message)
    if "the file is truncated" in message and variable:
        return UnreadableFile(f"Not enough bytes to read matrix '{variable[1]}'; {message}")
    is_cut = "the file is truncated" in message or _size(source) < _SHORTEST_FILE
    return UnreadableFile(
        f"Mat file appears to be {'truncated' if is_cut else 'corrupt'}: {message}"
    )


def _size(source: Any) -> float:
    try:
        if hasattr(source, "seek"):
            return float(source.seek(0, os.SEEK_END))
        return os.stat(source).st_size  # noqa: PTH116 - it may be anything.
    except (OSError, TypeError, ValueError):
        return float("inf")
