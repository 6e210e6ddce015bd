"""Reduces the many spellings of the arguments to the few that the native module takes."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from . import _native
from ._dtypes import element_type

Names: TypeAlias = str | Iterable[str]
Order: TypeAlias = Literal["F", "C"]
Inflate: TypeAlias = Literal["auto", "cpu", "gpu"]
#: A path, the scalar to cast it to, and whether the type that was asked for is complex.
Wanted: TypeAlias = tuple[str, str | None, bool]


class Options(NamedTuple):
    place: tuple[str, int | None]
    layout: str
    is_row_major: bool
    threads: int | None
    inflate: str
    checksum: bool


def options(
    device: Any, layout: str, order: str, threads: int | None, inflate: str, checksum: bool
) -> Options:
    if order not in ("F", "C"):
        raise ValueError(f'order is "F" or "C", not {order!r}')
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return Options(place(device), layout, order == "C", threads, inflate, bool(checksum))


def place(device: Any) -> tuple[str, int | None]:
    """The kind of memory, and the device's number unless CUDA's current context gives it."""
    # JAX's `id` counts the devices of all hosts, and CuPy's those of this one.
    number = getattr(device, "local_hardware_id", getattr(device, "id", device))
    is_number = isinstance(number, int) and getattr(device, "platform", "gpu") == "gpu"
    kind, colon, ordinal = (f"cuda:{number}" if is_number else str(device)).partition(":")
    if kind not in ("cuda", "pinned", "cpu") or (colon and not ordinal.isdecimal()):
        raise ValueError(f'device is "cuda", "cuda:N", "pinned" or "cpu", not {device!r}')
    if kind == "cpu":
        return kind, None
    if ordinal:
        return kind, int(ordinal)
    # PyTorch can change its current device without telling CUDA yet.
    torch = sys.modules.get("torch")
    return kind, torch.cuda.current_device() if torch and torch.cuda.is_initialized() else None


def names(variables: Names) -> list[str]:
    return [variables] if isinstance(variables, str) else list(dict.fromkeys(variables))


def for_each(paths: list[str], value: Any, argument: str) -> list[Any]:
    """An argument that is one value or a dict by name, as a value or None for each path."""
    if not isinstance(value, Mapping):
        return [value] * len(paths)
    if unknown := value.keys() - set(paths):
        raise KeyError(f"{argument} names {sorted(unknown)}, which are not among those loaded")
    return [value.get(path) for path in paths]


def with_casts(paths: list[str], dtype: Any) -> list[Wanted]:
    casts = for_each(paths, dtype, "dtype")
    return [
        (path, None, False) if cast is None else (path, *element_type(cast))
        for path, cast in zip(paths, casts, strict=True)
    ]


def all_names(file: _native.File, dtype: Any) -> list[str]:
    """What a load that names nothing but has a `dtype` must select."""
    if not isinstance(dtype, Mapping):
        raise ValueError(
            "one dtype for a whole file would also cast its labels and indices; "
            "name the variables, or give a dict of types by name"
        )
    file.check_all_named()
    return file.names()


def stream_handle(stream: Any) -> int | None:
    """The `cudaStream_t` of a PyTorch or CuPy stream, or of anything with `__cuda_stream__`."""
    if stream is None or (isinstance(stream, int) and stream >= 0):
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise TypeError(f"{stream!r} is not a CUDA stream")
