"""Loading a file's variables in one call."""

from collections.abc import Mapping
from typing import Any

from . import _options, _out
from ._options import Framework, Inflate, Names, Order
from ._sources import Source, open_native


def load(
    path: Source,
    variables: Names | None = None,
    *,
    device: Any = None,
    framework: Framework | None = None,
    simplify: bool = False,
    layout: str = "linear",
    order: Order = "F",
    dtype: Any = None,
    stream: Any = None,
    out: Any = None,
    threads: int | None = None,
    inflate: Inflate = "auto",
    checksum: bool = True,
    storage_options: Mapping[str, Any] | None = None,
    _shape: tuple[int, ...] | None = None,
) -> dict[str, Any]:
    """Load a MAT-file, and return a dict keyed by the names or paths asked for.

    When it returns, the arrays are ready on every stream. They have MATLAB's class and shape.

    Args:
        path: A path, a URL that fsspec opens, the bytes of a file, or a binary file object.
        variables: Names, or MATLAB's paths such as "s.data", "c{3}" and "A(1:100,:)". A name may be
            a pattern, such as "*_time", whose matches are the keys. By default, every variable.
        device: "cuda", the default, is the current GPU. That, "cuda:N" or a library's device
            object give `DeviceArray`s. "pinned" and "cpu" give NumPy arrays. "auto" is the GPU if
            there is one, and else "cpu".
        framework: "torch", "cupy", "jax" or "numpy", for that library's own arrays.
        simplify: Whether a 1x1 array is a Python number, a vector has one dimension, and a vector
            of cells or structs is a list.
        layout: "linear", "pitched", "driver-pitch", "padded:N" or "texture".
        order: "F" for MATLAB's own order in memory, or "C". The shape is the same.
        dtype: One type for the variables named, or a dict of types by name. Complex arrays stay
            complex, so float32 gives complex64. Casts to integers round and saturate.
        stream: The stream whose queued work uses `out`, to wait for it alone instead of the
            whole device. That holds for pinned arrays too.
        out: A NumPy, PyTorch or CuPy array to fill with the one variable named, or a dict of them
            by name. They decide the device, the layout and the order. After an error they may
            hold any mix of their old contents and unverified data.
        threads: The most threads to use. By default, all cores.
        inflate: Where to decompress: "auto", "cpu" or "gpu".
        checksum: With False, a slice of a v7 variable stops early, and nothing there is verified.
        storage_options: What fsspec needs to open a URL, such as credentials.
    """
    file = open_native(path, storage_options)
    device = _options.default_device(framework, "cuda") if device is None else device
    options = _options.options(
        device, layout, order, threads, inflate, checksum, framework, simplify
    )
    stream = _options.stream_handle(stream)
    if out is not None:
        outs = _by_name(out, variables)
        wanted = _options.with_casts(list(outs), dtype)
        file.load_into([(one, _out.describe(outs[one[0]])) for one in wanted], options, stream)
        return outs
    if variables is None and dtype is None:
        return file.load([], options)
    paths = _options.all_names(file, dtype) if variables is None else _options.names(variables)
    wanted = _options.expanded(file, _options.with_casts(paths, dtype))
    return file.load(wanted, options, _shape) if wanted else {}


def _by_name(out: Any, variables: Names | None) -> dict[str, Any]:
    paths = None if variables is None else _options.names(variables)
    if not isinstance(out, Mapping):
        if paths is None or len(paths) != 1:
            raise ValueError("name one variable to go with out, or give a dict of arrays by name")
        return {paths[0]: out}
    if paths is not None and set(paths) != out.keys():
        raise ValueError(f"out has {list(out)}, but the variables are {paths}")
    return dict(out)


def load_mat_pinned(
    path: Source, variables: Names | None = None, *, dtype: Any = None, order: Order = "F"
) -> dict[str, Any]:
    """Load a MAT-file as NumPy arrays over page-locked memory, or raise `MemoryError`.

    CUDA pins the memory if there is a GPU, and `mlock` does otherwise. The arguments are `load`'s.
    """
    return load(path, variables, device="pinned", dtype=dtype, order=order)
